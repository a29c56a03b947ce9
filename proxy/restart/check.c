/* Tries what a start would do, as far as that is possible beside the running relay. */
#include "proxy/restart/check.h"

#include "common/version.h"
#include "config/config.h"
#include "proxy/restart/handover.h"
#include "proxy/wire/transport/tls.h"
#include "store/data_folder.h"
#include "store/snapshot/snapshot.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

static bool check_address(const struct address *address, const char *key, struct error *err)
{
    return !address->port || sockets_try(address, err) || fail_wrap(err, "the key `%s`", key);
}

static bool check_addresses(const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->listen.count; i++) {
        if (!check_address(&config->listen.items[i], "listen", err))
            return false;
    }
    return check_address(&config->metrics.listen, "metrics.listen", err) &&
           check_address(&config->web.listen, "web.listen", err);
}

static bool check_folder(const char *path, int lock, struct error *err)
{
    if (!folder_is_held_by(path, lock))
        return fail(err,
                    "%s is not the data folder in use; to change data_dir, stop the relay and "
                    "start it",
                    path);
    struct catalogue catalogue;
    if (!folder_check_format(path, err) || !snapshot_load(&catalogue, path, false, err))
        return false;
    catalogue_free(&catalogue);
    return true;
}

static bool check(const char *config_path, struct error *err)
{
    struct handover handover;
    if (!handover_receive(&handover, err))
        return false;
    if (handover.folder_lock < 0)
        return fail(err, "--" RESTART_CHECK_OPTION " is for the relay's own use; try --check");
    struct config *config = config_load_again(config_path, err);
    bool ok = config && tls_check_files(config, err) && check_addresses(config, err) &&
              check_folder(config->data_dir, handover.folder_lock, err);
    config_free(config);
    return ok;
}

int restart_check(const char *config_path)
{
    /* This process shares the folder's lock and the ports, so it must not outlive the relay. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct error err;
    if (!check(config_path, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }
    puts("binrelay " BINRELAY_VERSION " " RESTART_APPROVAL);
    return EXIT_SUCCESS;
}
