// Usage: culprits MODE. One goroutine is at fault among idle ones, of which "crowd" has 10,000. With "idle", none is.
package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

type ledger struct {
	name string
	lock sync.Mutex
}

type queue[T any] struct{ items chan T }

func (q *queue[T]) pop() T { return <-q.items }

func worker(jobs *queue[struct{ n int }]) {
	for {
		handle(jobs.pop().n)
	}
}

func handle(n int) {
	if n > 0 {
		<-make(chan error)
	}
}

func compactor(ctx context.Context) {
	select {
	case <-time.After(time.Hour):
	case <-ctx.Done():
	}
}

func sleepWithJitter() { time.Sleep(time.Hour) }

func registerAgent() {
	for {
		sleepWithJitter()
	}
}

func exportReport(http.ResponseWriter, *http.Request) {
	fmt.Println("ready")
	<-make(chan int)
}

func (l *ledger) settle(held chan<- bool) {
	l.lock.Lock()
	defer l.lock.Unlock()
	held <- true
	<-make(chan int)
}

func (l *ledger) balance() { l.lock.Lock() }

func awaitOrders(signals chan os.Signal) { <-signals }

func main() {
	jobs, workers := &queue[struct{ n int }]{make(chan struct{ n int })}, 8
	if os.Args[1] == "crowd" {
		workers = 10000
	}
	for i := 0; i < workers; i++ {
		go worker(jobs)
	}
	go compactor(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	switch os.Args[1] {
	case "worker":
		jobs.items <- struct{ n int }{1}
	case "crowd":
		books, held := &ledger{}, make(chan bool)
		go books.settle(held)
		<-held
		go books.balance()
	case "retry":
		fmt.Println("ready")
		registerAgent()
	case "shutdown":
		listener, _ := net.Listen("tcp", "127.0.0.1:0")
		server := &http.Server{Handler: http.HandlerFunc(exportReport)}
		go server.Serve(listener)
		client, _ := net.Dial("tcp", listener.Addr().String())
		defer client.Close()
		fmt.Fprint(client, "GET / HTTP/1.0\r\n\r\n")
		awaitOrders(signals)
		server.Shutdown(context.Background())
	}
	fmt.Println("ready")
	awaitOrders(signals)
}
