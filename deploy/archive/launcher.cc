// The archive's bin/NAME. It becomes libexec/NAME, run by the archive's own loader and libraries.
//
// A program can name its loader only by an absolute path. A shell script would not do either: it
// drops variables such as `spring.data.redis.host`, and a host may have no shell.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <vector>

namespace {

namespace fs = std::filesystem;

constexpr int kCannotRun = 127;

// Debian's OpenSSL looks for the host's trusted certificates only where Debian keeps them.
void find_trusted_certificates() {
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Alpine, Arch
                           "/etc/pki/tls/certs/ca-bundle.crt",    // Red Hat, Amazon Linux
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (access(file, R_OK) == 0) setenv("SSL_CERT_FILE", file, /*replace=*/0);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const fs::path self = fs::read_symlink("/proc/self/exe");
  const fs::path name = self.filename();
  const fs::path root = self.parent_path().parent_path();
  // lockctl trusts only its --ca, and its commands must get the environment unchanged.
  if (name == "lockbroker") find_trusted_certificates();

  const fs::path libraries = root / "lib";
  const fs::path loader = libraries / "loader" / name;
  const fs::path program = root / "libexec" / name;
  std::vector<const char*> words{loader.c_str(), "--library-path", libraries.c_str(),
                                 program.c_str()};
  words.insert(words.end(), argv + 1, argv + argc + 1);
  execv(loader.c_str(), const_cast<char* const*>(words.data()));
  std::perror(loader.c_str());
  std::fputs("Keep the archive's folders together, and link to this file from elsewhere.\n",
             stderr);
  return kCannotRun;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s; is /proc mounted?\n", error.what());
  return kCannotRun;
}
