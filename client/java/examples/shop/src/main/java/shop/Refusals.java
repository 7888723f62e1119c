package shop;

import lockbroker.BrokerUnavailableException;
import lockbroker.LockBusyException;
import lockbroker.LockLostException;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestControllerAdvice;

@RestControllerAdvice
class Refusals {
  @ExceptionHandler({
      LockBusyException.class, LockLostException.class, BrokerUnavailableException.class})
  @ResponseStatus(HttpStatus.SERVICE_UNAVAILABLE)
  void unavailable() {}
}
