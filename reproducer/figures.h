#define ROUNDS 1000
#define WINDOW 32
#define SIZE 64

static void one_round(void);

/* Gives the CPU time so far, and the peak of resident memory. */
static void read_usage(double figures[2])
{
	struct rusage u;

	getrusage(RUSAGE_SELF, &u);
	figures[0] = (double)(u.ru_utime.tv_sec + u.ru_stime.tv_sec) * 1e6 +
		     (double)(u.ru_utime.tv_usec + u.ru_stime.tv_usec) - figures[0];
	figures[1] = (double)u.ru_maxrss * 1024e-6;
}

static void run(const char *own_host, const char *server_host)
{
	double began = now(), start, used[RANKS][2] = {{0}};

	open_endpoint(own_host, server_host);
	start = now() - began;
	for (int i = 0; i <= ROUNDS / 8; i++)
		one_round();
	began = now();
	read_usage(used[rank]);
	for (int i = 0; i < ROUNDS; i++)
		one_round();
	began = now() - began;
	read_usage(used[rank]);
	share(used, sizeof(*used));
	if (rank)
		printf("time_us %g\ncpu_us %g\nmemory_mb %g\nstart_ms %g\n",
		       began * 1e6 / ROUNDS / WINDOW, (used[0][0] + used[1][0]) / ROUNDS / WINDOW,
		       used[used[1][1] > used[0][1]][1], start * 1e3);
	fi_close(&ep->fid);
}
