#include "base/file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/cgroup.h"
#include "support/errors.h"
#include "support/files.h"

namespace catamount::testing {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSmallFileBytes = 20'000;
constexpr size_t kLargeFileBytes = (size_t{2} << 20) + 123;

/// Whether `file` is a shared mapping, rather than a private copy.
bool IsSharedMapping(const MappedFile& file) {
  const std::string maps = "\n" + ReadFile("/proc/self/maps");
  const size_t line =
      maps.find(fmt::format("\n{:x}-", std::bit_cast<uintptr_t>(file.text().data())));
  return line != std::string::npos && maps.substr(maps.find(' ', line), 5) == " r--s";
}

bool IsFilledWith(const MappedFile& file, char value) {
  return file.text().find_first_not_of(value) == std::string_view::npos;
}

/// Runs `body` in a forked child, which exits with 0 if it returns true.
pid_t StartChild(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  return child;
}

int WaitForChild(pid_t child, int options = 0) {
  int status = -1;
  waitpid(child, &status, options);
  return status;
}

TEST(MappedFile, ReportsWhyAFileIsUnreadable) {
  const TemporaryDirectory directory;
  EXPECT_THAT([&] { MappedFile(directory / "none"); },
              FailsWith<FileError>("none", "No such file"));
  EXPECT_THAT([&] { MappedFile{directory.path()}; }, FailsWith<FileError>("a directory"));
  const fs::path pointer = directory.Write("lfs", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT([&] { MappedFile{pointer}; }, FailsWith<FileError>("Git LFS pointer"));
}

TEST(MappedFile, KeepsItsContentsWhenTheFileIsOverwrittenOrTruncated) {
  const TemporaryDirectory directory;
  for (const size_t size : {kSmallFileBytes, kLargeFileBytes}) {
    const fs::path path = directory.Write("file", std::string(size, 'a'));
    const MappedFile first(path);
    directory.Write("file", std::string(size, 'b'));
    const MappedFile second(path);
    fs::resize_file(path, 0);
    EXPECT_EQ(first.text().size(), size);
    EXPECT_TRUE(IsFilledWith(first, 'a'));
    EXPECT_TRUE(IsFilledWith(second, 'b'));
    EXPECT_EQ(MappedFile(path).text(), "");
  }
}

TEST(MappedFile, SharesPagesUntilAWriterOpensTheFile) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", std::string(kLargeFileBytes, 'a'));
  SourceFileRecorder recorder;
  const MappedFile file(path);
  EXPECT_EQ(MappedFile(path).owner(), file.owner());
  const SourceFiles sources = recorder.Finish();
  EXPECT_THAT(sources.paths, ::testing::ElementsAre(path));
  EXPECT_TRUE(IsSharedMapping(file));

  fs::last_write_time(path, fs::file_time_type::clock::now());
  directory.Write("file", "new");
  EXPECT_FALSE(IsSharedMapping(file));
  EXPECT_NO_THROW(sources.CheckIntact());
}

TEST(MappedFile, CopiesAFileThatIsAlreadyOpenForWriting) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", std::string(kLargeFileBytes, 'a'));
  const FileDescriptor writer(open(path.c_str(), O_WRONLY));
  const MappedFile file(path);
  ASSERT_EQ(write(writer.get(), "b", 1), 1);
  EXPECT_TRUE(IsFilledWith(file, 'a'));
  EXPECT_EQ(MappedFile(path).text()[0], 'b');
}

TEST(MappedFile, SeesNewContentsWithTheSameSizeAndModificationTime) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", std::string(kLargeFileBytes, 'a'));
  const FileDescriptor writer(open(path.c_str(), O_WRONLY));
  const fs::file_time_type modification_time = fs::last_write_time(path);
  // Only the copy of a file that has been unchanged for two seconds is reused.
  std::this_thread::sleep_for(std::chrono::milliseconds(2100));
  const MappedFile file(path);
  EXPECT_EQ(MappedFile(path).owner(), file.owner());
  ASSERT_EQ(write(writer.get(), "b", 1), 1);
  fs::last_write_time(path, modification_time);
  EXPECT_EQ(MappedFile(path).text()[0], 'b');
}

TEST(MappedFile, CopiesAFileOfAnotherUser) {
  if (geteuid() != 0) GTEST_SKIP() << "changing the user needs root";
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", std::string(kLargeFileBytes, 'a'));
  fs::permissions(directory.path(), fs::perms::all);
  fs::permissions(path, fs::perms::all);
  const pid_t child = StartChild([&] {
    if (setuid(65534) != 0) return false;
    const MappedFile file(path);
    const bool is_copy = !IsSharedMapping(file);
    fs::resize_file(path, 0);
    return is_copy && IsFilledWith(file, 'a');
  });
  EXPECT_EQ(WaitForChild(child), 0);
}

TEST(MappedFile, NeverMixesTwoVersionsOfAFile) {
  const TemporaryDirectory directory;
  for (const size_t size : {kSmallFileBytes, kLargeFileBytes}) {
    const fs::path path = directory.Write("frame", std::string(size, 'a'));
    std::atomic<bool> is_done = false;
    const std::jthread writer([&] {
      for (int i = 0; i < 100; ++i) directory.Write("frame", std::string(size, "ab"[i % 2]));
      is_done = true;
    });
    do {
      try {
        const MappedFile file(path);
        EXPECT_TRUE(IsFilledWith(file, 'a') || IsFilledWith(file, 'b'));
      } catch (const FileError& error) {
        EXPECT_THAT(error.what(), ::testing::HasSubstr("modified while it was being read"));
      }
    } while (!is_done);
  }
}

TEST(MappedFile, AForkedChildHasItsOwnLease) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", std::string(kLargeFileBytes, 'a'));
  std::optional<MappedFile> file(path);
  const pid_t child = StartChild([&] {
    raise(SIGSTOP);
    const bool was_shared = IsSharedMapping(*file);
    fs::resize_file(path, 0);
    return was_shared && IsFilledWith(*file, 'a');
  });
  WaitForChild(child, WUNTRACED);
  file.reset();
  kill(child, SIGCONT);
  EXPECT_EQ(WaitForChild(child), 0);
}

TEST(MappedFile, RunsNoSignalHandlerOfTheHostProgram) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", std::string(kLargeFileBytes, 'a'));
  const pid_t child = StartChild([&] {
    for (const int number : {SIGIO, SIGURG}) std::signal(number, [](int) { _exit(2); });
    const MappedFile file(path);
    fs::resize_file(path, 0);
    return IsFilledWith(file, 'a');
  });
  EXPECT_EQ(WaitForChild(child), 0);
}

TEST(MappedFile, HoldsMoreFilesThanTheDescriptorLimit) {
  constexpr int kDescriptorLimit = 24;
  const TemporaryDirectory directory;
  const pid_t child = StartChild([&] {
    const rlimit limit = {kDescriptorLimit, kDescriptorLimit};
    setrlimit(RLIMIT_NOFILE, &limit);
    std::vector<MappedFile> files;
    for (int i = 0; i <= kDescriptorLimit; ++i) {
      files.emplace_back(directory.Write(std::to_string(i), std::string(kLargeFileBytes, 'a')));
    }
    return IsSharedMapping(files.front()) && !IsSharedMapping(files.back());
  });
  EXPECT_EQ(WaitForChild(child), 0);
}

TEST(MappedFile, ReadsAPipeToItsEndUpToALimit) {
  const TemporaryDirectory directory;
  const fs::path path = directory / "pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const auto read_pipe = [&](size_t size, size_t max_bytes) {
    const std::jthread writer([&] { directory.Write("pipe", std::string(size, 'a')); });
    return MappedFile::ReadFileOrPipe(path, max_bytes);
  };
  EXPECT_EQ(read_pipe(kLargeFileBytes, kLargeFileBytes).text(), std::string(kLargeFileBytes, 'a'));
  EXPECT_THAT([&] { read_pipe(11, 10); }, FailsWith<FileError>("more than 10 bytes"));
}

TEST(SourceFiles, RejectsAMappingThatWasModifiedAfterItsLeaseExpired) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", std::string(kLargeFileBytes, 'a'));
  SourceFileRecorder recorder;
  const MappedFile file(path);
  const SourceFiles sources = recorder.Finish();
  // Removes the lease, as the kernel does when a suspended process misses the timeout.
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd")) {
    if (std::error_code ignored; fs::equivalent(entry, path, ignored)) {
      ASSERT_EQ(fcntl(std::stoi(entry.path().filename()), F_SETLEASE, F_UNLCK), 0);
    }
  }
  fs::resize_file(path, 0);
  EXPECT_THAT([&] { sources.CheckIntact(); }, FailsWith<FileError>("file was overwritten"));
  EXPECT_TRUE(IsFilledWith(file, '\0'));
}

TEST(InputFile, RejectsAReadAfterAModification) {
  const TemporaryDirectory directory;
  const InputFile file(directory.Write("file", "first"));
  EXPECT_EQ(file.ReadPrefix(3), "fir");
  EXPECT_EQ(file.ReadPrefix(100), "first");
  directory.Write("file", "second");
  EXPECT_THAT([&] { file.ReadPrefix(3); }, FailsWith<FileError>("modified"));
}

TEST(GetMemoryLimit, TakesTheSmallestLimitOfBothCgroupVersions) {
  const TemporaryDirectory root;
  for (const char* name : {"proc/self", "sys/fs/cgroup/a/b", "sys/fs/cgroup/memory"}) {
    fs::create_directories(root / name);
  }
  root.Write("proc/self/cgroup", "4:memory:/host/path\n0::/a/b\n");
  root.Write("sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(GetMemoryLimit(root.path()), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  root.Write("sys/fs/cgroup/a/memory.max", "3000000\n");
  EXPECT_EQ(GetMemoryLimit(root.path()), 3'000'000);
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000000\n");
  EXPECT_EQ(GetMemoryLimit(root.path()), 2'000'000);
}

}  // namespace
}  // namespace catamount::testing
