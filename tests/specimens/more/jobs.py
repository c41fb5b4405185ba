"""A healthy celery application, whose broker is in its own memory."""
from celery import Celery

app = Celery(broker="memory://")
