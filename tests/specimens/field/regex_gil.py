"""A regular expression backtracks for ever in one thread and keeps the GIL, so the server stops."""
import http.server
import re
import threading
import time


def validate_email():
    time.sleep(0.1)
    re.match(r"(a+)+@", "a" * 64)


server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
print("ready", flush=True)
threading.Thread(target=validate_email, name="validator").start()
server.serve_forever()
