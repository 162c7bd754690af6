// A child process whose output a test can wait for. It is killed if the test leaves it running.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace test {

struct Ran {
  int status = 0;  // As a shell gives it: 128 and the signal, if one ended it.
  std::string out;
  std::string err;
};

class Process {
 public:
  /// Runs `body` in a fork. If this process has other threads, it may do no more than exec.
  explicit Process(const std::function<void()>& body) {
    std::array<int, 2> ends{};
    if (!err_ || pipe(ends.data()) != 0) throw std::runtime_error{"cannot make the streams of a child"};
    pid_ = fork();
    if (pid_ < 0) throw std::runtime_error{"cannot fork"};
    if (pid_ == 0) become(body, ends[1]);
    close(ends[1]);
    out_ = ends[0];
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    if (pid_ > 0) kill();
    close(out_);
  }

  static Process of(const char* program, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), program);
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    return Process{[&] { execv(program, argv.data()); }};
  }

  /// False if it ended without printing `text`.
  bool await(const std::string& text) {
    while (ran_.out.find(text) == std::string::npos) {
      if (!read_some(out_, ran_.out)) return false;
    }
    return true;
  }

  Ran kill() {
    ::kill(pid_, SIGKILL);
    return finish();
  }

  Ran finish() {
    while (read_some(out_, ran_.out)) continue;
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    ran_.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    lseek(fileno(err_.get()), 0, SEEK_SET);
    while (read_some(fileno(err_.get()), ran_.err)) continue;
    return ran_;
  }

 private:
  struct CloseFile {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  /// Nothing may unwind into the fork's copy of the test.
  [[noreturn]] void become(const std::function<void()>& body, int out) noexcept {
    dup2(out, STDOUT_FILENO);
    dup2(fileno(err_.get()), STDERR_FILENO);
    body();
    _exit(127);
  }

  static bool read_some(int from, std::string& into) {
    std::array<char, 65'536> buffer{};
    const ssize_t size = read(from, buffer.data(), buffer.size());
    if (size > 0) into.append(buffer.data(), static_cast<std::size_t>(size));
    return size > 0;
  }

  std::unique_ptr<std::FILE, CloseFile> err_{std::tmpfile()};  // Not a pipe, which could fill while `out_` is read.
  int out_ = -1;
  pid_t pid_ = 0;
  Ran ran_;
};

}  // namespace test
