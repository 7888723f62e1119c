#include <lockbroker/client.h>

#include <iostream>

int main() {
  lockbroker::Client client;
  std::cout << client.lock("consumer").fence() << '\n';
}
