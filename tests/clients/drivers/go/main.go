// The Go driver of the conformance suite. tests/clients/README.md has the protocol.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"lockbroker"
)

// A task is one ID. The commands that follow its first arrive on orders.
type task struct {
	id     string
	ctx    context.Context
	cancel context.CancelFunc
	orders chan []string
	nested chan *task // one for each order to nest
	thrown error      // by its loader
}

var client *lockbroker.Client

func main() {
	var err error
	if client, err = lockbroker.New(lockbroker.Config{Sticky: os.Getenv("DRIVER_STICKY") != ""}); err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println("ready")

	starters := map[string]func(*task, []string) error{
		"lock": (*task).lock, "campaign": (*task).campaign, "observe": (*task).observe,
		"load": (*task).load, "invalidate": (*task).invalidate, "sell": (*task).sell,
		"neglect": (*task).neglect, "memory": (*task).memory,
		"get": (*task).get, "put": (*task).put, "clear": (*task).clear, "inspect": (*task).inspect,
	}
	tasks := map[string]*task{}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		words := strings.Split(lines.Text(), " ")
		verb, id := words[0], words[1]
		if start := starters[verb]; start != nil {
			t := newTask(id)
			tasks[id] = t
			go func() { t.report(start(t, words[2:])) }()
		} else if verb == "cancel" {
			tasks[id].cancel()
		} else if verb == "nest" {
			inner := newTask(words[2])
			tasks[inner.id] = inner
			tasks[id].nested <- inner
			tasks[id].orders <- words
		} else {
			tasks[id].orders <- words
		}
	}
}

func newTask(id string) *task {
	t := &task{id: id, orders: make(chan []string, 16), nested: make(chan *task, 16)}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

func (t *task) say(event string, words ...any) {
	fmt.Println(append([]any{event, t.id}, words...)...)
}

func (t *task) report(err error) {
	switch {
	case err == nil:
	case errors.Is(err, context.Canceled):
		t.say("error", "cancelled")
	case err == t.thrown:
		t.say("error", "loader")
	case errors.Is(err, lockbroker.ErrLoadFailed):
		t.say("error", "load-failed", err)
	case errors.Is(err, lockbroker.ErrBusy):
		t.say("error", "busy", err)
	case errors.Is(err, lockbroker.ErrUnavailable):
		t.say("error", "unavailable", err)
	case errors.Is(err, lockbroker.ErrLost):
		t.say("error", "lost", err)
	default:
		t.say("error", "other", err)
	}
}

func (t *task) lock(args []string) error {
	names, given := strings.Split(args[0], ","), parse(args[1:])
	options := []lockbroker.Option{
		lockbroker.Also(names[1:]...), lockbroker.ReentryKey(given["reentry"]), lockbroker.Label(given["label"]),
		lockbroker.Lease(millis(given["lease"])), lockbroker.MaxHold(millis(given["max_hold"])),
	}
	if wait, ok := given["wait"]; ok {
		options = append(options, lockbroker.Wait(millis(wait)))
	}
	if sticky, ok := given["sticky"]; ok {
		options = append(options, lockbroker.Sticky(sticky == "true"))
	}
	switch given["mode"] {
	case "shared":
		options = append(options, lockbroker.Shared())
	case "semaphore":
		options = append(options, lockbroker.Semaphore(int32(number(given["capacity"])), int32(number(given["permits"]))))
	}
	hold, err := client.Lock(t.ctx, names[0], options...)
	if err != nil {
		return err
	}
	return t.serve(hold, names)
}

func (t *task) campaign(args []string) error {
	hold, err := client.Campaign(t.ctx, args[0], args[1])
	if err != nil {
		return err
	}
	return t.serve(hold, args[:1])
}

func (t *task) serve(hold *lockbroker.Hold, names []string) error {
	var fences []any
	for _, name := range names {
		fences = append(fences, hold.FenceOf(name))
	}
	t.say("granted", fences...)
	context.AfterFunc(hold.Context(), func() {
		if cause := context.Cause(hold.Context()); errors.Is(cause, lockbroker.ErrLost) {
			t.say("lost", cause)
		}
	})
	for {
		select {
		case <-t.ctx.Done():
			_ = hold.Unlock()
			return t.ctx.Err()
		case order := <-t.orders:
			if order[0] == "check" {
				t.say("valid", hold.Err() == nil)
			} else if err := hold.UnlockAndKeep(millis(parse(order[2:])["keep"])); err == nil {
				t.say("unlocked", "held")
			} else if errors.Is(err, lockbroker.ErrLost) {
				t.say("unlocked", "lost")
			} else {
				t.report(err)
			}
		}
	}
}

func (t *task) observe(args []string) error {
	for leader, err := range client.Observe(t.ctx, args[0]) {
		if err != nil {
			return err
		} else if leader.Fence == 0 {
			t.say("leader", "-")
		} else {
			t.say("leader", leader.Label)
		}
	}
	return nil
}

func (t *task) load(args []string) error {
	return t.sayValue(client.GetOrLoad(t.ctx, args[0], t.loader, loadOptions(parse(args[1:]))...))
}

func loadOptions(given map[string]string) []lockbroker.LoadOption {
	options := []lockbroker.LoadOption{lockbroker.Stale(millis(given["stale"]))}
	if ttl, ok := given["ttl"]; ttl == "never" {
		options = append(options, lockbroker.NeverExpires())
	} else if ok {
		options = append(options, lockbroker.TTL(millis(ttl)))
	}
	if wait, ok := given["wait"]; ok {
		options = append(options, lockbroker.LoadWait(millis(wait)))
	}
	return options
}

func (t *task) sayValue(value []byte, err error) error {
	switch {
	case err == nil:
		t.say("value", string(value))
	case errors.Is(err, lockbroker.ErrAbsent):
		t.say("absent")
	case errors.Is(err, lockbroker.ErrNotCached):
		t.say("missing")
	default:
		return err
	}
	return nil
}

func (t *task) loader(ctx context.Context) ([]byte, error) {
	t.say("loading")
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case order := <-t.orders:
			switch order[0] {
			case "nest":
				inner := <-t.nested
				inner.ctx = ctx
				inner.report(inner.load(order[3:]))
			case "return":
				return []byte(order[2]), nil
			case "return-absent":
				return nil, lockbroker.ErrAbsent
			default:
				t.thrown = errors.New(strings.Join(order[2:], " "))
				return nil, t.thrown
			}
		}
	}
}

func (t *task) get(args []string) error { return t.sayValue(client.Get(t.ctx, args[0])) }

func (t *task) put(args []string) error {
	given, put := parse(args[2:]), client.Put
	if given["if_absent"] == "true" {
		put = client.PutIfAbsent
	}
	stored, err := put(t.ctx, args[0], []byte(args[1]), loadOptions(given)...)
	if err == nil {
		t.say("stored", stored)
	}
	return err
}

func (t *task) clear(args []string) error {
	dropped, err := client.Clear(t.ctx, strings.Join(args, ""))
	if err == nil {
		t.say("cleared", dropped)
	}
	return err
}

func (t *task) inspect(args []string) error {
	info, err := client.Inspect(t.ctx, args[0])
	if err != nil {
		return err
	}
	words := []any{info.HolderCount, info.WaiterCount}
	for _, holder := range info.Holders {
		words = append(words, cmp.Or(holder.Label, "-"), holder.Fence, holder.Owner.PID)
	}
	t.say("state", words...)
	return nil
}

func (t *task) invalidate(args []string) error {
	err := client.Invalidate(t.ctx, args[0])
	if err == nil {
		t.say("invalidated")
	}
	return err
}

func (t *task) sell(args []string) error {
	name, path, sales := args[0], args[1], 0
	for range number(args[2]) {
		hold, err := client.Lock(t.ctx, name)
		if err != nil {
			return err
		}
		text, err := os.ReadFile(path)
		if stock := number(strings.TrimSpace(string(text))); stock > 0 {
			time.Sleep(time.Millisecond)
			err = os.WriteFile(path, []byte(strconv.Itoa(stock-1)), 0o644)
			sales++
		}
		if err = errors.Join(err, hold.Unlock()); err != nil {
			return err
		}
	}
	t.say("sold", sales)
	return nil
}

func (t *task) neglect(args []string) error {
	for n := range number(args[1]) {
		if _, err := client.Lock(t.ctx, fmt.Sprint(args[0], n+1), lockbroker.MaxHold(millis(args[2]))); err != nil {
			return err
		}
	}
	t.say("neglected")
	return nil
}

func (t *task) memory([]string) error {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	t.say("memory", stats.HeapAlloc)
	return nil
}

func parse(words []string) map[string]string {
	given := map[string]string{}
	for _, word := range words {
		option, value, _ := strings.Cut(word, "=")
		given[option] = value
	}
	return given
}

// number reads an absent option as 0.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func millis(text string) time.Duration { return time.Duration(number(text)) * time.Millisecond }
