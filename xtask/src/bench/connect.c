/* connect PORT COUNT: connects to a port on loopback that many times, and waits for each reply. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int count, char **words) {
    if (count < 3) return 2;
    struct sockaddr_in server = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
    for (long left = atol(words[2]); left > 0; left--) {
        char reply;
        int client = socket(AF_INET, SOCK_STREAM, 0);
        /* A reset leaves no port in TIME_WAIT. */
        setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        if (connect(client, (struct sockaddr *)&server, sizeof server) || read(client, &reply, 1) != 1)
            return perror("connect"), 1;
        close(client);
    }
    return 0;
}
