#include "cores/groups/record.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <system_error>
#include <tuple>

#include "base/check.h"
#include "base/file_descriptor.h"
#include "cores/fork.h"

namespace catamount {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRecordPrefix = ".catamount-cores-";
constexpr size_t kMaxRecordBytes = 1 << 18;

std::string GetRecordName(int64_t token) { return fmt::format("{}{:x}", kRecordPrefix, token); }

struct OwnRecord {
  fs::path path;
  int descriptor = -1;
};

/// This process's records by name, guarded by BlockForks. Never reopen one: closing any descriptor
/// of a file drops the process's POSIX lock, the only kind of lock that reports its holder's PID.
std::map<std::string, OwnRecord>& GetOwnRecords() {
  static auto* const records = [] {
    std::atexit([] {
      const auto lock = BlockForks();
      for (const auto& [name, record] : GetOwnRecords()) unlink(record.path.c_str());
    });
    return new PerProcess<std::map<std::string, OwnRecord>>;
  }();
  return **records;
}

int OpenRecord(const fs::path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
}

/// Returns the PID that holds the file's write lock; 0 if it is in another PID namespace.
std::optional<int> GetLockHolder(int descriptor) {
  struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  if (fcntl(descriptor, F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return lock.l_pid;
}

bool IsOwnRecord(const std::string& name) {
  const auto lock = BlockForks();
  return GetOwnRecords().contains(name);
}

void RemoveDeadRecords(const fs::path& directory) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kRecordPrefix) || IsOwnRecord(name)) continue;
    const FileDescriptor file(OpenRecord(entry.path()));
    struct stat status{};
    // An empty file may have just been created, and not be locked yet.
    if (fstat(file.get(), &status) == 0 && status.st_uid == geteuid() && status.st_size > 0 &&
        !GetLockHolder(file.get())) {
      unlink(entry.path().c_str());
    }
  }
}

std::string GetUserName(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(user, &entry, strings.data(), strings.size(), &found);
  return found == nullptr ? fmt::format("user {}", user) : EscapeControlCharacters(found->pw_name);
}

/// Parses the output of HolderRecord::Write into `holder`.
void ParseRecord(const std::string& text, CoreHolder& holder) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string kind;
    std::string name;
    size_t group = 0;
    fields >> kind;
    if (kind == "program" && std::getline(fields >> std::ws, name)) {
      holder.program = EscapeControlCharacters(name);
    } else if (kind == "group") {
      holder.groups.push_back({.cpus = {std::istream_iterator<int>(fields), {}}});
    } else if (kind == "model" && std::getline(fields >> group >> std::ws, name) &&
               group < holder.groups.size()) {
      holder.groups[group].models.push_back(EscapeControlCharacters(name));
    }
  }
}

struct RecordFile {
  uid_t owner = 0;
  int pid = 0;
  std::string text;
};

std::optional<RecordFile> ReadLockedFile(int descriptor, int pid) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  std::string text(std::min<size_t>(status.st_size, kMaxRecordBytes), '\0');
  text.resize(std::max<ssize_t>(pread(descriptor, text.data(), text.size(), 0), 0));
  return RecordFile{status.st_uid, pid, std::move(text)};
}

std::optional<RecordFile> ReadRecordFile(const fs::path& directory, const std::string& name) {
  if (const auto lock = BlockForks(); GetOwnRecords().contains(name)) {
    return ReadLockedFile(GetOwnRecords()[name].descriptor, getpid());
  }
  const FileDescriptor file(OpenRecord(directory / name));
  const std::optional<int> pid = GetLockHolder(file.get());
  return pid ? ReadLockedFile(file.get(), *pid) : std::nullopt;
}

}  // namespace

HolderRecord::HolderRecord(const fs::path& directory, int64_t token)
    : path_(fs::absolute(directory) / GetRecordName(token)) {
  RemoveDeadRecords(directory);
  const auto lock = BlockForks();
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor_ < 0) {
    Fail<FileError>(
        "cannot create a lease record in {}: {}; CATAMOUNT_LEASE_DIR sets the directory",
        directory.string(), std::generic_category().message(errno));
  }
  // It becomes readable only after locking, or another user's read lock could block ours.
  const struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  fcntl(descriptor_, F_SETLK, &whole);
  fchmod(descriptor_, 0644);
  GetOwnRecords()[GetRecordName(token)] = {path_, descriptor_};
}

HolderRecord::~HolderRecord() {
  const auto lock = BlockForks();
  GetOwnRecords().erase(path_.filename());
  unlink(path_.c_str());
  close(descriptor_);
}

void HolderRecord::Write(std::span<const CoreHolder::Group> groups) const {
  // The models come last, so that a concurrent reader finds the rest intact while they change.
  std::string text =
      fmt::format("program {}\n", EscapeControlCharacters(program_invocation_short_name));
  for (const auto& group : groups) text += fmt::format("group {}\n", fmt::join(group.cpus, " "));
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const std::string& model : groups[group].models) {
      text += fmt::format("model {} {}\n", group, EscapeControlCharacters(model));
    }
  }
  const ssize_t written = pwrite(descriptor_, text.data(), text.size(), 0);
  std::ignore = ftruncate(descriptor_, std::max<ssize_t>(written, 0));
}

std::optional<CoreHolder> ReadHolderRecord(const fs::path& directory, int64_t token) {
  const std::optional<RecordFile> file = ReadRecordFile(directory, GetRecordName(token));
  if (!file) return std::nullopt;
  CoreHolder holder = {.user = GetUserName(file->owner)};
  if (file->pid > 0) holder.pid = file->pid;
  ParseRecord(file->text, holder);
  return holder;
}

}  // namespace catamount
