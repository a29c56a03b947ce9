/* What the rest of the relay may read of the link and of the primary. It changes nothing. */
#include "proxy/upstream/upstream_private.h"

#include "common/mem.h"
#include "common/protocol/packet.h"

static const char *state_name(const struct upstream *upstream)
{
    static const char *const after_fault[] = {[LINK_REFUSED] = "refused",
                                              [LINK_CIRCLE] = "refused",
                                              [LINK_DIVERGED] = "diverged",
                                              [LINK_DISK_FAULT] = "disk fault"};
    if (upstream->choice.is_stopped)
        return "stopped";
    if (upstream->fault.is_present && upstream->fault.kind != LINK_FAILED)
        return after_fault[upstream->fault.kind];
    if (!upstream->link)
        return upstream->fault.is_present ? "waiting to retry" : "connecting";
    if (mirror_of(upstream))
        return "mirroring";
    return link_has_reached_server(upstream->link) ? "verifying" : "connecting";
}

struct upstream_status upstream_status(const struct upstream *upstream)
{
    const struct upstream_fault *fault = &upstream->fault;
    const struct primary_config *config = config_of(upstream);
    struct tls_options tls;
    struct sql_login login = upstream_login(upstream, &tls);
    const struct mirror *mirror = fault_is(fault, LINK_DISK_FAULT) ? NULL : mirror_of(upstream);
    bool has_error = fault->text[0];
    int last_errno = fault->cause.code ? fault->cause.code : ERROR_UNKNOWN;
    bool is_acknowledging = mirror && mirror_is_acknowledging(mirror);
    return (struct upstream_status){
        .state = state_name(upstream),
        .is_running = !upstream->choice.is_stopped,
        .is_mirroring = mirror,
        .is_refused = fault_is(fault, LINK_DIVERGED) || fault_is(fault, LINK_REFUSED) ||
                      fault_is(fault, LINK_CIRCLE),
        .has_disk_fault = fault_is(fault, LINK_DISK_FAULT),
        .is_cut_off = !upstream->link && !upstream->choice.is_stopped &&
                      (fault_is(fault, LINK_FAILED) || fault_is(fault, LINK_REFUSED) ||
                       fault_is(fault, LINK_CIRCLE)),
        .is_catching_up = upstream->catch_up,
        .address = login.address,
        .user = login.user,
        .tls_mode = tls_mode_names[tls.mode],
        .needs_tls = tls.mode != TLS_MODE_DISABLED && tls.mode != TLS_MODE_PREFERRED,
        .uses_tls = mirror && uses_tls(mirror),
        .was_told_to_use_tls = upstream->choice.requires_tls,
        .compression = compression_names[mirror ? compression_of(mirror) : COMPRESS_NONE],
        .heartbeat_ms = config->heartbeat_ms,
        .retry_ms = MAX(upstream->retry_ms, config->retry_min_ms),
        .last_errno = has_error ? last_errno : 0,
        .last_error = fault->text,
        .last_error_at = has_error ? fault->noted_at : 0,
        .lag_seconds = upstream->stats.lag_seconds,
        .heartbeats = upstream->stats.heartbeats,
        .reconnects = upstream->reconnects,
        .acks = upstream->stats.acks,
        .bytes_received = upstream->stats.bytes,
        .link_bytes = upstream->stats.link_bytes,
        .wants_semi_sync = wants_semi_sync(upstream),
        .is_acknowledging = is_acknowledging,
        .is_semi_sync_missed = upstream->primary_has_semi_sync && !is_acknowledging,
    };
}

struct primary_view upstream_primary_view(const struct upstream *upstream)
{
    const struct facts *facts = watched_facts(upstream);
    if (!facts || facts->origin.is_relay)
        return (struct primary_view){.owned = ""};
    return (struct primary_view){
        .is_known = true,
        .executed = facts->executed,
        .slave_pos = facts->slave_pos,
        .purged = facts->purged,
        .owned = facts->owned ? facts->owned : "",
        .cluster = &facts->settings.cluster,
        .settings_asked_at_ms = facts->settings.asked_at_ms,
        .asked_at_ms = facts->asked_at_ms,
    };
}

const char *upstream_primary_setting(const struct upstream *upstream, const char *name)
{
    for (size_t i = 0; i < NOTED_COUNT; i++) {
        if (strcasecmp(name, noted_names[i]) == 0 && upstream->noted.of[i][0])
            return upstream->noted.of[i];
    }
    return NULL;
}

static struct chosen_setting chosen_by(const char *statement, const char *value)
{
    struct chosen_setting setting = {.statement = statement, .is_secret = !value};
    text_copy(setting.value, sizeof setting.value, value ? value : "");
    return setting;
}

struct chosen_setting upstream_chosen_setting(const struct upstream *upstream, const char *key)
{
    const struct choice *choice = &upstream->choice;
    const struct primary_config *config = config_of(upstream);
    if (strcmp(key, "primary.address") == 0 && choice_has_other_address(choice))
        return chosen_by("CHANGE MASTER", address_format(&choice->address).text);
    if (strcmp(key, "primary.user") == 0 && choice->user)
        return chosen_by("CHANGE MASTER", choice->user);
    if (strcmp(key, "primary.password") == 0 && choice->password)
        return chosen_by("CHANGE MASTER", NULL);
    if (strcmp(key, "primary.tls.mode") == 0 && choice->requires_tls &&
        config->tls.mode < TLS_MODE_REQUIRED)
        return chosen_by("CHANGE MASTER", tls_mode_names[TLS_MODE_REQUIRED]);
    if (strcmp(key, "primary.semi_sync") == 0 && wants_semi_sync(upstream) != config->semi_sync)
        return chosen_by("SET GLOBAL", choice->semi_sync ? "true" : "false");
    return (struct chosen_setting){0};
}

const struct facts *upstream_primary_facts(const struct upstream *upstream)
{
    const struct mirror *mirror = mirror_of(upstream);
    const struct facts *watched = watched_facts(upstream);
    return watched || !mirror ? watched : peer_facts(mirror_peer(mirror));
}

struct sql_login upstream_login(const struct upstream *upstream, struct tls_options *tls)
{
    return choice_login(&upstream->choice, config_of(upstream), tls);
}

const char *upstream_password(const struct upstream *upstream)
{
    return upstream_login(upstream, &(struct tls_options){0}).password;
}

struct sql_login upstream_reader_login(const struct upstream *upstream, struct tls_options *tls)
{
    return choice_reader_login(&upstream->choice, upstream->context.config, tls);
}
