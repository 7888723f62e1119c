// The Go worker of the benchmark; tests/bench/workers.py has the protocol.
package main

import (
	"bufio"
	"encoding/json"
	"log"
	"math"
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
	full      = 1 << 20 // what the holder of an exclusive lock weighs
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

func (w *worker) run(j job) any {
	guard := mapGuard(j["guard"])
	defer func() { check(syscall.Munmap(guard)) }()
	locks := make([]lock, j.number("callers"))
	for caller := range locks {
		locks[caller] = w.library(j).lock(caller, j.name(caller))
	}

	var tally tally
	var callers sync.WaitGroup
	hold, length, started := time.Duration(j.number("hold_ms"))*time.Millisecond, j.length(), time.Now()
	for caller, lock := range locks {
		inside := (*atomic.Int64)(unsafe.Pointer(&guard[slotBytes*(caller%j.number("names"))]))
		callers.Go(func() {
			for asked, first := time.Since(started), true; first || asked < length; asked, first = time.Since(started), false {
				release := lock()
				tally.granted(time.Since(started) - asked)
				if inside.Add(full) > full {
					tally.violations.Add(1)
				}
				time.Sleep(hold)
				inside.Add(-full)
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
