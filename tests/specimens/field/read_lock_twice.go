// A handler takes a read lock twice, and a writer arrives in between.
package main

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

type routes struct{ sync.RWMutex }

func (r *routes) count() { r.RLock(); r.RUnlock() }

func (r *routes) reload() { r.Lock(); r.Unlock() }

func (r *routes) ServeHTTP(http.ResponseWriter, *http.Request) {
	r.RLock()
	defer r.RUnlock()
	go r.reload()
	for r.TryRLock() {
		r.RUnlock()
		time.Sleep(time.Millisecond)
	}
	fmt.Println("ready")
	r.count()
}

func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go http.Get("http://" + listener.Addr().String())
	http.Serve(listener, &routes{})
}
