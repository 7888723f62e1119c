// The Go worker of the benchmark; tests/bench/workers.py has the protocol.
package main

import (
	"bufio"
	"encoding/json"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	full      = 1 << 20 // what the holder of an exclusive lock weighs; a reader weighs 1
	slotBytes = 64
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type job map[string]string

func parse(line string) (verb string, fields job) {
	words := strings.Fields(line)
	fields = job{}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		fields[name] = value
	}
	return words[0], fields
}

func (j job) number(field string) int { return must(strconv.Atoi(j[field])) }

func (j job) name(caller int) string { return j["prefix"] + strconv.Itoa(caller%j.number("names")) }

func (j job) millis(field string) time.Duration { return must(time.ParseDuration(j[field] + "ms")) }

func (j job) length() time.Duration { return must(time.ParseDuration(j["seconds"] + "s")) }

type tally struct {
	violations atomic.Int64
	waits      [3000]atomic.Int64
}

func (t *tally) granted(waited time.Duration) {
	t.waits[int(100*math.Log1p(float64(waited)))].Add(1)
}

func (t *tally) answer(started time.Time) any {
	seconds, cycles, waits := time.Since(started).Seconds(), int64(0), map[int]int64{}
	for bucket := range t.waits {
		if count := t.waits[bucket].Load(); count > 0 {
			waits[bucket] = count
			cycles += count
		}
	}
	return map[string]any{"cycles": cycles, "seconds": seconds, "violations": t.violations.Load(), "waits": waits}
}

type worker struct {
	libraries map[string]*library
	parked    []*parkedHold
}

func (w *worker) library(j job) *library {
	key := j["library"] + " " + j["addresses"]
	if w.libraries[key] == nil {
		w.libraries[key] = open(j["library"], strings.Split(j["addresses"], ","), j.number("callers"))
	}
	return w.libraries[key]
}

func mapGuard(path string) []byte {
	file := must(os.OpenFile(path, os.O_RDWR, 0))
	defer file.Close()
	size := int(must(file.Stat()).Size())
	return must(syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))
}

// An idle Go program rounds time.Sleep up to a millisecond.
func sleep(length time.Duration) {
	left := syscall.NsecToTimespec(length.Nanoseconds())
	for length > 0 && syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
}

func (w *worker) run(j job) any {
	guard := mapGuard(j["guard"])
	defer func() { check(syscall.Munmap(guard)) }()
	library := w.library(j)
	lockers := make([]locker, j.number("callers"))
	for caller := range lockers {
		lockers[caller] = library.locker(j, caller)
	}

	var tally tally
	var callers sync.WaitGroup
	first, stride, names := j.number("first_caller"), j.number("all_callers"), j.number("names")
	readers := must(strconv.ParseFloat(j["readers"], 64))
	hold, length, started := j.millis("hold_ms"), j.length(), time.Now()
	for caller, locker := range lockers {
		callers.Go(func() {
			var lock lock
			for turn, last := first+caller, -1; last < 0 || time.Since(started) < length; turn += stride {
				if number := turn % names; number != last {
					lock, last = locker(j["prefix"]+strconv.Itoa(number)), number
				}
				inside := (*atomic.Int64)(unsafe.Pointer(&guard[slotBytes*last%len(guard)]))
				shared, weight := 100*rand.Float64() < readers, int64(full)
				if shared {
					weight = 1
				}
				asked := time.Since(started)
				release := lock(shared)
				tally.granted(time.Since(started) - asked)
				if inside.Add(weight) > full {
					tally.violations.Add(1)
				}
				sleep(hold)
				inside.Add(-weight)
				check(release())
			}
		})
	}
	callers.Wait()
	return tally.answer(started)
}

func (w *worker) answer(verb string, j job) any {
	switch verb {
	case "run":
		return w.run(j)
	case "watch":
		return w.watch(j)
	case "park":
		w.park(j)
	case "unpark":
		return map[string]int{"lost": w.unpark()}
	case "close":
		for _, library := range w.libraries {
			library.close()
		}
		clear(w.libraries)
	default:
		log.Fatal("no such verb: ", verb)
	}
	return struct{}{}
}

func main() {
	w := worker{libraries: map[string]*library{}}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		check(json.NewEncoder(os.Stdout).Encode(w.answer(parse(lines.Text()))))
	}
}
