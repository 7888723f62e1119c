// Follows the hook in docs/clients/cpp.md, and prints each span under a request's.
#include <opentelemetry/exporters/memory/in_memory_span_exporter.h>
#include <opentelemetry/sdk/trace/simple_processor.h>
#include <opentelemetry/sdk/trace/tracer_provider.h>

#include <cassert>
#include <iostream>
#include <thread>

namespace sdk = opentelemetry::sdk::trace;
using namespace std::chrono_literals;

int main() {
  auto exporter = std::make_unique<opentelemetry::exporter::memory::InMemorySpanExporter>();
  const auto spans = exporter->GetData();
  sdk::TracerProvider provider(std::make_unique<sdk::SimpleSpanProcessor>(std::move(exporter)));
  const auto tracer = provider.GetTracer("test");
  const auto request = tracer->StartSpan("request");
  {
    const trace::Scope scope(request);
    const trace::SpanContext parent = trace::Tracer::GetCurrentSpan()->GetContext();
    lockbroker::Client client({.on_event = LockSpans{tracer}});
    const lockbroker::Hold hold = client.lock("traced", {.context = parent});
    assert(!client.try_lock("traced", {.context = parent}));
    client.lock("without a parent").release();
    std::this_thread::sleep_for(100ms);
  }
  for (const auto& span : spans->GetSpans()) {
    if (span->GetParentSpanId() != request->GetContext().span_id()) continue;
    assert(span->GetName() != "lock.hold" || span->GetDuration() >= 90ms);
    std::cout << "child: " << span->GetName() << ' '
              << opentelemetry::nostd::get<std::string>(span->GetAttributes().at("lock.name"))
              << (span->GetStatus() == trace::StatusCode::kError ? " error\n" : " ok\n");
  }
}
