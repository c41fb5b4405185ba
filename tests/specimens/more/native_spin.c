/* Start-up polls a flag that nothing sets, after an OpenMP loop has left its pool idle. */
static volatile int is_loaded, sum;

static void await_config(void) {
    while (!is_loaded) {}
}

int main(void) {
#pragma omp parallel num_threads(3)
    sum = 1;
    await_config();
    return 0;
}
