package tracing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"lockbroker"
)

// It needs a broker at LOCKBROKER_ADDRESS.
func TestWaitsAndHoldsBecomeSpansOfTheRequest(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	tracer := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("test")
	client, err := lockbroker.New(lockbroker.Config{OnEvent: Spans(tracer)})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	ctx, request := tracer.Start(context.Background(), "request")
	name := request.SpanContext().TraceID().String()
	hold, err := client.Lock(ctx, name)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := client.Lock(ctx, name, lockbroker.Wait(0)); !errors.Is(err, lockbroker.ErrBusy) {
		t.Fatal(err)
	}
	hold.Unlock()

	var got []string
	for _, span := range recorder.Ended() {
		got = append(got, fmt.Sprint(span.Name(), " ", span.Status().Code))
		if !span.Parent().Equal(request.SpanContext()) {
			t.Errorf("%s is not under the request", span.Name())
		}
	}
	if want := []string{"lock.wait Unset", "lock.wait Error", "lock.hold Unset"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
