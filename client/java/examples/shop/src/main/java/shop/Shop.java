package shop;

import lockbroker.LockClient;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** A service with a broker beside it. Both read src/main/resources/application.yml. */
@SpringBootApplication
public class Shop {
  public static void main(String[] arguments) {
    SpringApplication.run(Shop.class, arguments);
  }

  @Bean
  LockClient locks(@Value("${lockbroker.listen}") String address) {
    return LockClient.builder().address(address).build();
  }
}
