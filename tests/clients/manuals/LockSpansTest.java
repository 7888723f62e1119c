import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.Tracer;
import io.opentelemetry.context.Scope;
import io.opentelemetry.sdk.testing.exporter.InMemorySpanExporter;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.export.SimpleSpanProcessor;
import java.time.Duration;
import java.util.List;
import lockbroker.Hold;
import lockbroker.LockBusyException;
import lockbroker.LockClient;
import lockbroker.LockOptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Tests the hook in docs/clients/java.md. */
class LockSpansTest {
  @Test
  @Timeout(60)
  void waitsAndHoldsBecomeSpansOfTheRequest() throws Exception {
    InMemorySpanExporter spans = InMemorySpanExporter.create();
    Tracer tracer = SdkTracerProvider.builder()
        .addSpanProcessor(SimpleSpanProcessor.create(spans)).build().get("test");
    Span request = tracer.spanBuilder("request").startSpan();
    String name = request.getSpanContext().getTraceId();
    try (LockClient client = LockClient.builder().onEvent(new LockSpans(tracer)).build();
        Scope scope = request.makeCurrent();
        Hold hold = client.lock(name)) {
      assertThrows(LockBusyException.class,
          () -> client.lock(name, LockOptions.defaults().waitAtMost(Duration.ZERO)));
    }
    while (spans.getFinishedSpanItems().size() < 3) {
      Thread.sleep(20);
    }
    assertEquals(List.of("lock.hold UNSET", "lock.wait ERROR", "lock.wait UNSET"),
        spans.getFinishedSpanItems().stream()
            .filter(span -> span.getParentSpanContext().equals(request.getSpanContext()))
            .map(span -> span.getName() + " " + span.getStatus().getStatusCode())
            .sorted().toList());
  }
}
