// Workers sell from one stock until it is gone, by a plain read followed by a write.
// Run it in several processes at once: the sales add up to the stock, unless --no-lock is given.
//
//   echo 1000 > stock; inventory stock 16 & inventory stock 16; wait

#include <lockbroker/client.h>

#include <chrono>
#include <fstream>
#include <future>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

// The file stands for a database row.
int read_stock(const std::string& path) {
  int stock = 0;
  if (!(std::ifstream(path) >> stock)) throw std::runtime_error("no number in " + path);
  return stock;
}

void write_stock(const std::string& path, int stock) {
  std::fstream(path) << std::left << std::setw(10) << stock << '\n';
}

int sell_until_sold_out(lockbroker::Client& client, const std::string& path, bool locking) {
  for (int sold = 0;; ++sold) {
    lockbroker::Hold hold;
    if (locking) hold = client.lock("lock:inventory:" + path, {.wait = 60s, .label = "inventory"});
    const int stock = read_stock(path);
    if (stock <= 0) return sold;
    std::this_thread::sleep_for(1ms);  // takes the payment
    if (locking) hold.check();
    write_stock(path, stock - 1);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool locking = arguments.size() == 2;
  if (!locking && (arguments.size() != 3 || arguments[2] != "--no-lock")) {
    std::cerr << "usage: inventory STOCK_FILE WORKERS [--no-lock]\n";
    return 2;
  }

  lockbroker::Client client;
  std::vector<std::future<int>> workers(std::stoul(arguments[1]));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async,
                        [&] { return sell_until_sold_out(client, arguments[0], locking); });
  }
  int sold = 0;
  for (auto& worker : workers) sold += worker.get();
  std::cout << "sold " << sold << '\n';
} catch (const std::exception& error) {
  std::cerr << "inventory: " << error.what() << '\n';
  return 1;
}
