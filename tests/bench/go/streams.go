package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	pb "lockbroker/lockbrokerv1"
)

const parkingWindow = 256

// A parkedHold is an open Hold stream, which is read until it ends.
type parkedHold struct {
	stub  pb.BrokerClient
	token string
	kept  chan bool // whether it was valid without a gap until it was released
}

func inParallel(count int, each func(index int)) {
	var lanes sync.WaitGroup
	for lane := range parkingWindow {
		lanes.Go(func() {
			for index := lane; index < count; index += parkingWindow {
				each(index)
			}
		})
	}
	lanes.Wait()
}

func (w *worker) park(j job) {
	library := w.library(j)
	w.parked = make([]*parkedHold, j.number("callers"))
	inParallel(len(w.parked), func(index int) {
		stream, grant := library.openHold(background, j.name(index))
		hold := &parkedHold{library.stub, grant.Token, make(chan bool, 1)}
		w.parked[index] = hold
		go func() { hold.kept <- staysValid(stream, grant.ValidMs) }()
	})
}

func staysValid(stream pb.Broker_HoldClient, validMs int32) bool {
	for {
		deadline := time.Now().Add(time.Duration(validMs) * time.Millisecond)
		event, err := stream.Recv()
		if err != nil || time.Now().After(deadline) {
			return false
		}
		if event.GetRenewed() == nil {
			return event.GetReleased().GetWasHeld()
		}
		validMs = event.GetRenewed().ValidMs
	}
}

func (w *worker) unpark() (lost int) {
	inParallel(len(w.parked), func(index int) {
		must(w.parked[index].stub.Release(background, &pb.ReleaseRequest{Token: w.parked[index].token}))
	})
	for _, hold := range w.parked {
		if !<-hold.kept {
			lost++
		}
	}
	w.parked = nil
	return lost
}

// Each cycle takes the lock under a new label, waits until all have seen that, and releases it.
func (w *worker) watch(j job) any {
	stub, name, watchers := w.library(j).stub, j.name(0), j.number("callers")
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	var seen sync.WaitGroup
	for range watchers {
		stream := must(stub.Watch(ctx, &pb.InspectRequest{Name: name}))
		must(stream.Recv())
		go reportNewHolders(ctx, stream, seen.Done)
	}

	var tally tally
	started := time.Now()
	for cycle := 1; cycle == 1 || time.Since(started) < j.length(); cycle++ {
		seen.Add(watchers)
		asked := time.Now()
		grant := must(stub.Acquire(ctx, &pb.AcquireRequest{Name: name, Label: strconv.Itoa(cycle)}))
		seen.Wait()
		tally.granted(time.Since(asked))
		must(stub.Release(ctx, &pb.ReleaseRequest{Token: grant.Token}))
	}
	return tally.answer(started)
}

func reportNewHolders(ctx context.Context, stream pb.Broker_WatchClient, report func()) {
	for last := ""; ; {
		state, err := stream.Recv()
		if ctx.Err() != nil {
			return
		}
		check(err)
		if len(state.Holders) > 0 && state.Holders[0].Label != last {
			last = state.Holders[0].Label
			report()
		}
	}
}
