// Leader election. Start several of these: one leads, and the others follow until it stops.
//
//	go run ./examples/leader node-1
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"lockbroker"
)

const election = "leader:scheduler"

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: leader NAME")
	}
	client, err := lockbroker.New(lockbroker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	go follow(ctx, client)
	for ctx.Err() == nil {
		term, err := client.Campaign(ctx, election, os.Args[1])
		if err == nil {
			lead(ctx, term)
		} else if ctx.Err() == nil {
			log.Fatal(err)
		}
	}
}

func lead(ctx context.Context, term *lockbroker.Hold) {
	defer term.Unlock()
	for {
		fmt.Println("scheduling in term", term.Fence())
		select {
		case <-time.After(time.Second):
		case <-term.Context().Done():
			fmt.Println("deposed:", context.Cause(term.Context()))
			return
		case <-ctx.Done():
			fmt.Println("resigning")
			return
		}
	}
}

func follow(ctx context.Context, client *lockbroker.Client) {
	for leader, err := range client.Observe(ctx, election) {
		if err == nil && leader.Fence != 0 {
			fmt.Println("the leader is", leader.Label)
		}
	}
}
