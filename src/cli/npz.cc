#include "cli/npz.h"

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/file_calls.h"
#include "cli/npy.h"

namespace catamount::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

/// Returns null on failure. `source` stays valid after the archive is closed.
Archive OpenArchive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), &zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

Tensor ReadEntry(zip_t* archive, const zip_stat_t& status) {
  const Entry entry(zip_fopen_index(archive, status.index, 0), &zip_fclose);
  if (!entry) Fail<InputError>("{}", zip_strerror(archive));
  Tensor buffer(DType::kUint8, {static_cast<int64_t>(status.size)});
  const int64_t size = zip_fread(entry.get(), buffer.bytes().data(), buffer.size());
  std::byte extra_byte{};  // libzip verifies the checksum only on a read that reaches the end.
  if (size < 0 || zip_fread(entry.get(), &extra_byte, 1) != 0) {
    Fail<InputError>("the array is damaged ({})", zip_file_strerror(entry.get()));
  }
  return ReadNpy(buffer.bytes().first(size));
}

/// A libzip source that appears as an empty archive and writes the new contents to `file`.
struct Sink {
  AtomicFile file;
  uint64_t position = 0;
  uint64_t size = 0;
  std::exception_ptr failure;

  static int64_t Callback(void* self, void* data, uint64_t length, zip_source_cmd_t command) {
    Sink& sink = *static_cast<Sink*>(self);
    try {
      return sink.HandleCommand(command, data, length);
    } catch (...) {
      sink.failure = std::current_exception();
      return -1;
    }
  }

  int64_t HandleCommand(zip_source_cmd_t command, void* data, uint64_t length) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_WRITE:
        file.Write(position, {static_cast<const std::byte*>(data), length});
        position += length;
        size = std::max(size, position);
        return static_cast<int64_t>(length);
      case ZIP_SOURCE_SEEK_WRITE:
        position = zip_source_seek_compute_offset(position, size, data, length, nullptr);
        return 0;
      case ZIP_SOURCE_TELL_WRITE:
        return static_cast<int64_t>(position);
      default:
        return 0;
    }
  }
};

}  // namespace

NamedTensors ReadNpz(std::span<const std::byte> bytes) {
  const Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr),
                      &zip_source_free);
  if (!source) throw std::bad_alloc();
  const Archive archive = OpenArchive(source, ZIP_RDONLY);
  Check<InputError>(archive != nullptr, "the archive is truncated or damaged");
  NamedTensors arrays;
  zip_stat_t status;
  for (uint64_t i = 0; zip_stat_index(archive.get(), i, 0, &status) == 0; ++i) {
    std::string name = status.name;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    arrays[name] = WithErrorContext(name, [&] { return ReadEntry(archive.get(), status); });
  }
  return arrays;
}

NpzWriter::NpzWriter(std::filesystem::path path)
    : path_(std::move(path)), spool_(nullptr, &std::fclose) {
  std::string name = path_.parent_path() / ".catamount-XXXXXX";
  spool_.reset(fdopen(mkstemp(name.data()), "w"));
  CheckFileCall(spool_ != nullptr && unlink(name.c_str()) == 0, "write", path_);
}

void NpzWriter::Add(const std::string& name, const Tensor& tensor) {
  const std::string bytes = WriteNpy(tensor);
  CheckFileCall(std::fwrite(bytes.data(), bytes.size(), 1, spool_.get()) == 1, "write", path_);
  arrays_.push_back({name + std::string(kSuffix), std::ssize(bytes)});
}

void NpzWriter::Commit() {
  CheckFileCall(std::fflush(spool_.get()) == 0, "write", path_);
  Sink sink{AtomicFile(path_, OutputFormat::kNpz)};
  const Source target(zip_source_function_create(&Sink::Callback, &sink, nullptr),
                      &zip_source_free);
  Archive archive = OpenArchive(target, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  const auto check = [&](bool succeeded) {
    if (sink.failure) std::rethrow_exception(sink.failure);
    if (succeeded) return;
    Fail<FileError>("cannot write {}: {}", path_.string(), zip_strerror(archive.get()));
  };

  const std::string spool = GetDescriptorPath(fileno(spool_.get()));
  uint64_t offset = 0;
  for (const auto& [file_name, size] : arrays_) {
    const Source part(zip_source_file(archive.get(), spool.c_str(), offset, size),
                      &zip_source_free);
    check(part != nullptr);
    const int64_t index = zip_file_add(archive.get(), file_name.c_str(), part.get(), 0);
    check(index >= 0);
    zip_source_keep(part.get());
    check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
    offset += size;
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // zip_close has freed it.
  sink.file.Commit();
}

}  // namespace catamount::cli
