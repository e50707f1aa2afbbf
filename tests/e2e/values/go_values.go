// Prints, on each line, an expression, a tab, and its value as fmt gives it. Then it prints its goroutines.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sort"
	"strings"
	"sync"
	"time"
)

type square struct{ side int }

func (s square) area() int { return s.side * s.side }

var limit = 77

func receive(from chan int) { <-from }

func lock(mutex *sync.Mutex) { mutex.Lock() }

func show(expression string, value any) {
	format := "%v"
	if _, isText := value.(string); isText {
		format = "%q"
	}
	fmt.Printf("%s\t%s\n", expression, strings.ReplaceAll(fmt.Sprintf(format, value), " ", ", "))
}

func main() {
	name := "héllo"
	numbers := []int{3, 1, 2, 9}[1:3]
	var none []int
	var empty map[int]int
	one := map[int]int{4: 16}
	many := map[string]int{}
	for n := 0; n < 1700; n++ {
		many[fmt.Sprint("k", n)] = n
	}
	delete(many, "k5")
	var number, text any = 42, "text"
	var shape interface{ area() int } = square{6}
	var pointer any = &square{7}

	show("name", name)
	show("len(name)", len(name))
	show("numbers", numbers)
	show("numbers[1]", numbers[1])
	show("none", none)
	show("len(empty)", len(empty))
	show("one[4]", one[4])
	show("len(many)", len(many))
	for n := 0; n < 1700; n += 99 {
		show(fmt.Sprintf("many[\"k%d\"]", n), many[fmt.Sprint("k", n)])
	}
	show("number", number)
	show("text", text)
	show("shape.side", shape.(square).side)
	show("pointer.side", pointer.(*square).side)
	show("limit", limit)

	var mutex sync.Mutex
	mutex.Lock()
	go receive(make(chan int))
	go lock(&mutex)
	time.Sleep(200 * time.Millisecond)
	stacks := make([]byte, 1<<16)
	os.Stderr.Write(stacks[:runtime.Stack(stacks, true)])
	sort.Slice(numbers, func(a, b int) bool { // @shown
		return numbers[a] < numbers[b] // @compares
	})
	runtime.KeepAlive([]any{name, none, empty, one, many, number, text, shape, pointer})
}
