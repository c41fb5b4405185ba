// Handlers queue on a mutex whose holder sends on a channel that nobody reads. It catches
// SIGQUIT and SIGABRT, so neither of them brings a dump.
package main

import (
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

type cache struct{ sync.Mutex }

func (c *cache) refresh(held chan<- bool) {
	c.Lock()
	held <- true
	held <- true
}

func (c *cache) get() {
	c.Lock()
}

func main() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGQUIT, syscall.SIGABRT)
	c, held := &cache{}, make(chan bool)
	go c.refresh(held)
	<-held
	for i := 0; i < 500; i++ {
		go c.get()
	}
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Println("ready")
	listener.Accept()
}
