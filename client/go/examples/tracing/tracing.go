// Package tracing shows how to turn a client's events into OpenTelemetry spans. Copy it into your application:
//
//	client, err := lockbroker.New(lockbroker.Config{OnEvent: tracing.Spans(otel.Tracer("lockbroker"))})
package tracing

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"lockbroker"
)

// Spans makes one span for each wait and one for each hold, under the span that asked for the lock.
func Spans(tracer trace.Tracer) func(context.Context, lockbroker.Event) {
	return func(ctx context.Context, event lockbroker.Event) {
		name, took := "lock.wait", event.Waited
		if event.Kind == lockbroker.Released || event.Kind == lockbroker.Lost {
			name, took = "lock.hold", event.Held
		}
		_, span := tracer.Start(ctx, name, trace.WithTimestamp(time.Now().Add(-took)), trace.WithAttributes(
			attribute.String("lock.name", event.Name),
			attribute.String("lock.mode", string(event.Mode)),
			attribute.Int64("lock.fence", event.Fence)))
		if event.Cause != nil {
			span.SetStatus(codes.Error, event.Cause.Error())
		}
		span.End()
	}
}
