/* Keeps a signal from failing a system call that the trace has paused. `signals.py` loads this.
 *
 * The kernel treats a paused call like one that waits, so a handler without `SA_RESTART` makes even
 * `stat` fail with `EINTR`. This gives the handler that flag. Calls that really wait must still be
 * interrupted, so the wrapper undoes their restart. */

#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#ifdef __x86_64__

#define SYSCALL_INSTRUCTION_BYTES 2

static void (*handlers[NSIG])(int);

static int may_wait(long call) {
    switch (call) {
    case SYS_read: case SYS_readv: case SYS_write: case SYS_writev: case SYS_ioctl:
    case SYS_accept: case SYS_accept4: case SYS_connect:
    case SYS_recvfrom: case SYS_recvmsg: case SYS_sendto: case SYS_sendmsg:
    case SYS_wait4: case SYS_waitid: case SYS_futex: case SYS_flock: case SYS_fcntl:
        return 1;
    default:
        return 0;
    }
}

static void on_signal(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    /* To restart a call, the kernel steps back onto `syscall`, which has left the next address in RCX. */
    const unsigned char *instruction = (const unsigned char *)registers[REG_RIP];
    int is_restarting = registers[REG_RCX] == registers[REG_RIP] + SYSCALL_INSTRUCTION_BYTES
        && instruction[0] == 0x0f && instruction[1] == 0x05;
    if (is_restarting && may_wait(registers[REG_RAX])) {
        registers[REG_RIP] += SYSCALL_INSTRUCTION_BYTES;
        registers[REG_RAX] = -EINTR;
    }
    handlers[number](number);
}

/* Call this after a plain handler has been installed for the signal. */
void restart_paused_calls(int number) {
    struct sigaction action;
    if (sigaction(number, 0, &action) != 0 || action.sa_flags & (SA_SIGINFO | SA_RESTART)) {
        return;
    }
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        return;
    }
    handlers[number] = action.sa_handler;
    action.sa_sigaction = on_signal;
    action.sa_flags |= SA_SIGINFO | SA_RESTART;
    sigaction(number, &action, 0);
}

#else

void restart_paused_calls(int number) {}

#endif
