"""The jobs. Each opens its inputs, cuts its work into tasks, and writes their products out."""
