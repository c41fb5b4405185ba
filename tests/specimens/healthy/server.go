// An idle server with a kept-alive client and a pool of workers, whose main waits for a signal.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
)

func worker(jobs <-chan string) {
	for range jobs {
	}
}

func main() {
	jobs, stop := make(chan string), make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt)
	for i := 0; i < 8; i++ {
		go worker(jobs)
	}
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go http.Serve(listener, nil)
	http.Head("http://" + listener.Addr().String())
	fmt.Println("ready")
	<-stop
}
