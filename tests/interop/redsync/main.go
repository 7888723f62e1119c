// Locks with redsync, as tests/interop/peers.py asks.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

func main() {
	var mutex *redsync.Mutex
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if words[0] == "unlock" {
			_, err := mutex.Unlock()
			report("unlocked", err)
			continue
		}
		client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(words[2], "redis://")})
		mutex = redsync.New(goredis.NewPool(client)).NewMutex(words[3], redsync.WithExpiry(2*time.Minute))
		report("granted", mutex.TryLock())
	}
}

func report(success string, err error) {
	var taken *redsync.ErrTaken
	switch {
	case err == nil:
		fmt.Println(success)
	case errors.As(err, &taken):
		fmt.Println("busy")
	default:
		fmt.Println("error", strings.ReplaceAll(err.Error(), "\n", " "))
	}
}
