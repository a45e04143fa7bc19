/* Preloaded into the test cluster: turns "listen on every interface" into
 * "listen on loopback". MapReduce's shuffle service and job master have no
 * setting for this, and they have no authentication. */
#define _DEFAULT_SOURCE
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, const struct sockaddr *address, socklen_t length) {
    struct sockaddr_in local;
    if (length == sizeof local && address->sa_family == AF_INET) {
        local = *(const struct sockaddr_in *)address;
        if (local.sin_addr.s_addr == htonl(INADDR_ANY))
            local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address = (const struct sockaddr *)&local;
    }
    return syscall(SYS_bind, fd, address, length);
}
