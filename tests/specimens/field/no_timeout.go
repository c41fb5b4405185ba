// Start-up fetches its flags with Go's default client, which has no timeout, from a server that never answers.
package main

import (
	"fmt"
	"net"
	"net/http"
)

func fetchFlags(address string) {
	http.Get("http://" + address + "/flags")
}

func main() {
	silent, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Println("ready")
	fetchFlags(silent.Addr().String())
	silent.Close()
}
