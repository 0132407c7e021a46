// A preloaded library that makes the machine misbehave. The disk's faults hit only files inside a
// folder whose name ends in ".wlt". A test program calls the exported functions to start a fault.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "tests/fakes/common.h"

namespace {

std::atomic<bool> disk_full{false};
std::atomic<bool> disk_stalled{false};
// The step is back to the true time, since the kernel's timed waits do not follow this clock.
std::atomic<time_t> clock_ahead_seconds = fake::Knob("FAKE_CLOCK_AHEAD_SECONDS", 0);

bool IsInTrace(int descriptor) {
  char link[32];
  char path[4096] = {};
  std::snprintf(link, sizeof(link), "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof(path) - 1) > 0 && std::strstr(path, ".wlt/") != nullptr;
}

// Waits out a stall, and then says whether there is room.
bool AdmitWrite(int descriptor) {
  if ((!disk_full && !disk_stalled) || !IsInTrace(descriptor)) return true;
  while (disk_stalled) usleep(1000);
  if (disk_full) errno = ENOSPC;
  return !disk_full;
}

bool Lacks(const char* variable, int descriptor, int error) {
  if (std::getenv(variable) == nullptr || !IsInTrace(descriptor)) return false;
  errno = error;
  return true;
}

}  // namespace

FAKE_EXPORT void FillDisk() { disk_full = true; }
FAKE_EXPORT void StallDisk() { disk_stalled = true; }
FAKE_EXPORT void ResumeDisk() { disk_stalled = false; }
FAKE_EXPORT void SetClockBack() { clock_ahead_seconds = 0; }

FAKE_EXPORT ssize_t write(int descriptor, const void* bytes, size_t size) {
  return AdmitWrite(descriptor) ? syscall(SYS_write, descriptor, bytes, size) : -1;
}

FAKE_EXPORT ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  return AdmitWrite(descriptor) ? syscall(SYS_pwrite64, descriptor, bytes, size, offset) : -1;
}

FAKE_EXPORT ssize_t writev(int descriptor, const iovec* parts, int count) {
  return AdmitWrite(descriptor) ? syscall(SYS_writev, descriptor, parts, count) : -1;
}

FAKE_EXPORT int fallocate(int descriptor, int mode, off_t offset, off_t size) {
  return AdmitWrite(descriptor) ? syscall(SYS_fallocate, descriptor, mode, offset, size) : -1;
}

FAKE_EXPORT int posix_fallocate(int descriptor, off_t offset, off_t size) {
  return fallocate(descriptor, 0, offset, size) == 0 ? 0 : errno;
}

FAKE_EXPORT void* mmap(void* address, size_t size, int access, int flags, int descriptor,
                       off_t offset) {
  if ((flags & MAP_SHARED) != 0 && Lacks("FAKE_NO_MAPPINGS", descriptor, ENODEV)) return MAP_FAILED;
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, size, access, flags, descriptor, offset));
}

FAKE_EXPORT int flock(int descriptor, int operation) {
  return Lacks("FAKE_NO_LOCKS", descriptor, ENOLCK) ? -1
                                                    : syscall(SYS_flock, descriptor, operation);
}

FAKE_EXPORT int fcntl(int descriptor, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  for (const int lock : {F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW}) {
    if (command == lock && Lacks("FAKE_NO_LOCKS", descriptor, ENOLCK)) return -1;
  }
  return syscall(SYS_fcntl, descriptor, command, argument);
}

FAKE_EXPORT int clock_gettime(clockid_t clock, timespec* now) {
  const int result = syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_REALTIME) now->tv_sec += clock_ahead_seconds;
  return result;
}
