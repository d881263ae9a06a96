// A stand-in for the pause image's program. kubeadm's upgrade health check runs it with -v and expects it to exit.
#include <signal.h>
#include <unistd.h>

static void stop(int signal) { _exit(0); }

int main(int argc, char **argv) {
  signal(SIGINT, stop);
  signal(SIGTERM, stop);
  signal(SIGCHLD, SIG_IGN);
  while (argc == 1) pause();
}
