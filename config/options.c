/*
 * Every key of the file. A new one needs a member in config.h, a row here and a line in
 * proxy.yaml.example; tests/unit/config/test_config_docs.c then gives its row for
 * docs/configuration.md.
 */
#include "config/option.h"

#define SECOND_MS 1000ULL
#define HOUR_MS (3600 * SECOND_MS)
#define DAY_MS (24 * HOUR_MS)
#define YEAR_MS (365 * DAY_MS)
#define USER_NAME_MAX 128

#define IN_CONFIG(member) .offset = offsetof(struct config, member)
#define IN_USER(member) .offset = offsetof(struct user, member)
#define IN_SCHEDULE(member) .offset = offsetof(struct schedule, member)

#define RECORD(label, c_type, rows, finisher)                                                      \
    {                                                                                              \
        .name = (label), .size = sizeof(c_type), .fields = (rows), .field_count = ARRAY_LEN(rows), \
        .finish = (finisher)                                                                       \
    }

// clang-format off
#define SECRET_ROWS(key, place, text) \
    {key, &type_password, place, OPTION_SECRET, .help = (text)}, \
    {key "_file", &type_password_file, place, OPTION_ALTERNATIVE, \
     .help = "A file whose one line is that value."}, \
    {key "_env", &type_password_env, place, OPTION_ALTERNATIVE, \
     .help = "An environment variable that holds it."}
#define PASSWORD_ROWS(section, place, more_flags, text) \
    {section "password", &type_password, place, OPTION_SECRET | (more_flags), .help = (text)}, \
    {section "password_file", &type_password_file, place, OPTION_ALTERNATIVE, \
     .help = "A file whose one line is that password."}, \
    {section "password_env", &type_password_env, place, OPTION_ALTERNATIVE, \
     .help = "An environment variable that holds it."}

const char *const tls_mode_names[] =
    {"disabled", "preferred", "required", "verify_ca", "verify_identity", NULL};
static const char *const log_formats[] = {"text", "json", NULL};

static const struct option_def user_options[] = {
    {"name", &type_text, IN_USER(name), OPTION_REQUIRED, .min = 1, .max = USER_NAME_MAX,
     .help = "The name to log in with."},
    PASSWORD_ROWS("", IN_USER(password.text), 0,
                  "Its password. One or both hashes may stand for it."),
    {"native_hash", &type_native_hash, IN_USER(password.native_hash), OPTION_SECRET,
     .help = "SHA1(SHA1(password)), for mysql_native_password."},
    {"sha2_hash", &type_sha2_hash, IN_USER(password.sha2_hash), OPTION_SECRET,
     .help = "SHA256(SHA256(password)), for caching_sha2_password."},
    PASSWORD_ROWS("previous_", IN_USER(previous.text), 0,
                  "A password that is also accepted, during a rotation."),
    {"previous_native_hash", &type_native_hash, IN_USER(previous.native_hash), OPTION_SECRET,
     .help = "The `native_hash` of that password."},
    {"previous_sha2_hash", &type_sha2_hash, IN_USER(previous.sha2_hash), OPTION_SECRET,
     .help = "The `sha2_hash` of that password."},
    {"role", &type_choice, IN_USER(role), .fallback = "replica", .choices = role_names,
     .help = "A monitor reads status, a replica also streams, an admin may do everything."},
    {"max_rate", &type_size, IN_USER(max_rate), .fallback = "0",
     .help = "Bytes a second for all of its streams together, after compression. 0 is no limit."},
    {"hosts", &type_host_range, IN_USER(hosts), OPTION_LIST,
     .help = "Where it may log in from. By default anywhere."},
    {"forward.user", &type_text, IN_USER(forward.user), .min = 1, .max = USER_NAME_MAX,
     .help = "If set, its statements go to the primary, under this account."},
    PASSWORD_ROWS("forward.", IN_USER(forward.password), 0, "That account's password."),
};
static const struct option_type type_user = RECORD("user", struct user, user_options, finish_user);

static const struct option_def schedule_options[] = {
    {"at", &type_time_of_day, IN_SCHEDULE(at_ms),
     .help = "Runs daily at this time, in UTC."},
    {"every", &type_duration, IN_SCHEDULE(every_ms), .min = SECOND_MS, .max = YEAR_MS,
     .help = "Or runs at this interval."},
    {"targets", &type_target, IN_SCHEDULE(targets), OPTION_LIST,
     .help = "The replicas to compare. By default `all`, which is every registered one."},
    {"exclude_targets", &type_server, IN_SCHEDULE(exclude_targets), OPTION_LIST,
     .help = "Replicas to leave out of those."},
    {"tables", &type_table, IN_SCHEDULE(tables), OPTION_LIST,
     .help = "Each `db.table` or `db.*`. By default all."},
    {"with", &type_diff_option, IN_SCHEDULE(with), OPTION_LIST | OPTION_SETTINGS,
     .help = "Options of `CREATE DIFF`, as in `{rows_per_second: 50000}`."},
};
static const struct option_type type_schedule =
    RECORD("schedule", struct schedule, schedule_options, finish_schedule);

static const struct option_def config_options[] = {
    {"server_id", &type_number, IN_CONFIG(server_id), OPTION_REQUIRED | OPTION_NEEDS_RESTART,
     .min = 1,
     .help = "The relay's own id, unlike that of any server or replica."},
    {"listen", &type_address, IN_CONFIG(listen), OPTION_LIST | OPTION_NEEDS_RESTART,
     .fallback = "127.0.0.1:3307",
     .help = "Where replicas and clients connect."},
    {"report_address", &type_address, IN_CONFIG(report_address), OPTION_NEEDS_RESTART,
     .help = "What the primary is told. By default the host name and the first port."},
    {"data_dir", &type_path, IN_CONFIG(data_dir), OPTION_REQUIRED | OPTION_NEEDS_RESTART,
     .help = "The folder for binlogs, index and state. It is created if missing."},
    {"version_suffix", &type_text, IN_CONFIG(version_suffix), .fallback = "-binrelay", .max = 32,
     .help = "Added to the primary's version in what clients see."},
    {"cluster", &type_text, IN_CONFIG(cluster), .min = 1, .max = 64,
     .help = "A name for `binrelay status`, the status page and `binrelay_info`."},

    {"primary.address", &type_server, IN_CONFIG(primary.address),
     OPTION_REQUIRED | OPTION_NEEDS_RESTART,
     .help = "The server, or the other relay, to mirror."},
    {"primary.user", &type_text, IN_CONFIG(primary.user), OPTION_REQUIRED,
     .min = 1, .max = USER_NAME_MAX,
     .help = "The account there."},
    PASSWORD_ROWS("primary.", IN_CONFIG(primary.password), OPTION_REQUIRED, "Its password."),
    {"primary.start_from", &type_start, IN_CONFIG(primary.start_from), OPTION_NEEDS_RESTART,
     .fallback = START_FROM_OLDEST,
     .help = "Where an empty data folder begins: `oldest`, `latest` or a GTID position."},
    {"primary.semi_sync", &type_boolean, IN_CONFIG(primary.semi_sync), .fallback = "false",
     .help = "Acknowledge commits once they are durable here."},
    {"primary.compress", &type_choice, IN_CONFIG(primary.compress), .fallback = "none",
     .choices = compression_names,
     .help = "Compress the link. With a server that lacks this method, the other is used."},
    {"primary.candidates", &type_server, IN_CONFIG(primary.candidates), OPTION_LIST,
     .help = "Servers that may become the primary."},
    {"primary.allow_circle", &type_boolean, IN_CONFIG(primary.allow_circle), .fallback = "false",
     .help = "Follow a primary that itself replicates from this relay, as in a ring of writers."},
    {"primary.heartbeat", &type_duration, IN_CONFIG(primary.heartbeat_ms), .fallback = "5s",
     .min = 10, .max = HOUR_MS,
     .help = "How often an idle primary proves that it is alive."},
    {"primary.retry_min", &type_duration, IN_CONFIG(primary.retry_min_ms), .fallback = "250ms",
     .min = 10, .max = HOUR_MS,
     .help = "The first pause before connecting again."},
    {"primary.retry_max", &type_duration, IN_CONFIG(primary.retry_max_ms), .fallback = "10s",
     .min = 10, .max = HOUR_MS,
     .help = "The longest such pause."},
    {"primary.connect_timeout", &type_duration, IN_CONFIG(primary.connect_timeout_ms),
     .fallback = "10s", .min = 100, .max = HOUR_MS,
     .help = "How long connecting and logging in may take."},
    {"primary.failover_grace", &type_duration, IN_CONFIG(primary.failover_grace_ms),
     .fallback = "10s", .max = DAY_MS,
     .help = "How long the primary may be away before the candidates are looked at."},
    {"primary.tls.mode", &type_choice, IN_CONFIG(primary.tls.mode), .fallback = "preferred",
     .choices = tls_mode_names,
     .help = "From `required` on, the link never falls back to plaintext."},
    {"primary.tls.ca", &type_file, IN_CONFIG(primary.tls.ca),
     .help = "The authority that the primary's certificate is checked against."},
    {"primary.tls.cert", &type_file, IN_CONFIG(primary.tls.cert),
     .help = "A client certificate to show to the primary."},
    {"primary.tls.key", &type_file, IN_CONFIG(primary.tls.key),
     .help = "Its private key."},

    {"peers.addresses", &type_address, IN_CONFIG(peers.addresses), OPTION_LIST,
     .help = "All other relays of the same primary. The relay's own address may be among them."},
    {"peers.user", &type_text, IN_CONFIG(peers.user), .min = 1, .max = USER_NAME_MAX,
     .help = "A user with the role `admin` on each of them."},
    PASSWORD_ROWS("peers.", IN_CONFIG(peers.password), 0, "Its password."),
    {"peers.timeout", &type_duration, IN_CONFIG(peers.timeout_ms), .fallback = "5s",
     .min = 100, .max = HOUR_MS,
     .help = "How long a peer may take to answer."},
    {"peers.tls.mode", &type_choice, IN_CONFIG(peers.tls.mode), .inherits = "primary.tls.mode",
     .choices = tls_mode_names,
     .help = "TLS on the links to peers."},
    {"peers.tls.ca", &type_file, IN_CONFIG(peers.tls.ca), .inherits = "primary.tls.ca",
     .help = "The authority that the peers' certificates are checked against."},
    {"peers.tls.cert", &type_file, IN_CONFIG(peers.tls.cert), .inherits = "primary.tls.cert",
     .help = "A client certificate to show to them."},
    {"peers.tls.key", &type_file, IN_CONFIG(peers.tls.key), .inherits = "primary.tls.key",
     .help = "Its private key."},

    {"failover.user", &type_text, IN_CONFIG(failover.user), .min = 1, .max = USER_NAME_MAX,
     .help = "The account on the servers for `promote`. Without it no promotion is possible."},
    PASSWORD_ROWS("failover.", IN_CONFIG(failover.password), 0, "Its password."),
    {"failover.timeout", &type_duration, IN_CONFIG(failover.timeout_ms), .fallback = "1m",
     .min = 100, .max = DAY_MS,
     .help = "How long each wait of a promotion may take, such as for the candidate to catch up."},
    {"failover.replica.user", &type_text, IN_CONFIG(failover.replica.user),
     .min = 1, .max = USER_NAME_MAX,
     .help = "The one of `users` that a promotion gives a server to replicate from the relay."},
    PASSWORD_ROWS("failover.replica.", IN_CONFIG(failover.replica.password), 0, "Its password."),

    {"users", &type_user, IN_CONFIG(users), OPTION_REQUIRED | OPTION_LIST,
     .help = "Who may log in to the relay."},

    {"tls.required", &type_boolean, IN_CONFIG(tls.required), .fallback = "false",
     .help = "Refuse clients that do not use TLS."},
    {"tls.cert", &type_file, IN_CONFIG(tls.cert),
     .help = "The relay's certificate. By default a self-signed one, made once."},
    {"tls.key", &type_file, IN_CONFIG(tls.key),
     .help = "Its private key."},
    {"tls.ca", &type_file, IN_CONFIG(tls.ca),
     .help = "If set, a client that uses TLS must show a certificate from this authority."},

    {"limits.max_connections", &type_number, IN_CONFIG(limits.max_connections), .fallback = "2000",
     .min = 1, .max = 1000000,
     .help = "Clients at once. An admin can still get in at the limit."},
    {"limits.login_timeout", &type_duration, IN_CONFIG(limits.login_timeout_ms), .fallback = "10s",
     .min = 100, .max = HOUR_MS,
     .help = "How long a client may take to log in."},
    {"limits.write_timeout", &type_duration, IN_CONFIG(limits.write_timeout_ms), .fallback = "1m",
     .min = 100, .max = YEAR_MS,
     .help = "How long a client may stop reading."},
    {"limits.idle_timeout", &type_duration, IN_CONFIG(limits.idle_timeout_ms), .fallback = "8h",
     .min = 100, .max = YEAR_MS,
     .help = "How long a client that is not streaming may send nothing."},

    {"replicas.assume_current_timeline", &type_boolean,
     IN_CONFIG(replicas.assume_current_timeline), .fallback = "false",
     .help = "A request by file and position that names no timeline means the current one."},
    {"replicas.expected", &type_server, IN_CONFIG(replicas.expected), OPTION_LIST,
     .help = "Replicas whose health is checked, and that are pinned while they are away."},
    {"replicas.pin_for", &type_duration, IN_CONFIG(replicas.pin_for_ms), .fallback = "24h",
     .max = YEAR_MS,
     .help = "How long the files of such a replica are kept after it has left. `0s` keeps none."},

    {"index.span", &type_size, IN_CONFIG(index.span), .fallback = "64KiB",
     .min = 1, .max = GIB,
     .help = "Bytes of log for each index record. Less means shorter scans and a larger index."},

    {"retention.max_age", &type_duration, IN_CONFIG(retention.max_age_ms), .fallback = "0",
     .help = "Delete files that ended longer ago. 0 is no limit."},
    {"retention.max_size", &type_size, IN_CONFIG(retention.max_size), .fallback = "0",
     .help = "Delete the oldest files while all together are larger. 0 is no limit."},
    {"retention.min_free", &type_size, IN_CONFIG(retention.min_free), .fallback = "0",
     .help = "Delete the oldest files while the disk has less room. 0 is no limit."},
    {"retention.min_age", &type_duration, IN_CONFIG(retention.min_age_ms), .fallback = "0",
     .help = "Keep files that ended more recently, whatever the other limits say."},

    {"archive.url", &type_archive_url, IN_CONFIG(archive.url), OPTION_NEEDS_RESTART,
     .help = "`s3://bucket/prefix` or `file:///folder`. By default there is no archive."},
    {"archive.endpoint", &type_endpoint, IN_CONFIG(archive.endpoint), OPTION_NEEDS_RESTART,
     .help = "The S3 server, as `https://host:port`. By default AWS's for the region."},
    {"archive.region", &type_region, IN_CONFIG(archive.region), OPTION_NEEDS_RESTART,
     .help = "By default `AWS_REGION`, `AWS_DEFAULT_REGION` or else `us-east-1`."},
    {"archive.ca", &type_file, IN_CONFIG(archive.ca), OPTION_NEEDS_RESTART,
     .help = "The authority for the endpoint's certificate. By default the system's."},
    SECRET_ROWS("archive.access_key_id", IN_CONFIG(archive.access_key_id),
                "By default `AWS_ACCESS_KEY_ID`, with the variables that go with it."),
    SECRET_ROWS("archive.secret_access_key", IN_CONFIG(archive.secret_access_key),
                "That key's secret."),
    SECRET_ROWS("archive.session_token", IN_CONFIG(archive.session_token),
                "That key's token, if it is a temporary one."),
    {"archive.credentials_command", &type_text, IN_CONFIG(archive.credentials_command),
     OPTION_SECRET, .min = 1, .max = 4096,
     .help = "Or a shell command that prints them, as AWS's `credential_process` does."},
    {"archive.recipients", &type_recipient, IN_CONFIG(archive.recipients),
     OPTION_LIST | OPTION_NEEDS_RESTART,
     .help = "The age keys to encrypt to. By default nothing is encrypted."},
    {"archive.identity_file", &type_identity_file, IN_CONFIG(archive.identity),
     OPTION_SECRET | OPTION_NEEDS_RESTART,
     .help = "The secret keys that read what is encrypted, as `age-keygen` writes them."},
    {"archive.identity_env", &type_identity_env, IN_CONFIG(archive.identity), OPTION_ALTERNATIVE,
     .help = "An environment variable that holds them."},
    {"archive.interval", &type_duration, IN_CONFIG(archive.interval_ms), .fallback = "2s",
     .min = 50, .max = DAY_MS,
     .help = "How often what is new in the open file goes to the archive."},
    {"archive.max_age", &type_duration, IN_CONFIG(archive.max_age_ms), .fallback = "0",
     .help = "Delete archived files that ended longer ago. 0 is no limit."},
    {"archive.read_only", &type_boolean, IN_CONFIG(archive.read_only), OPTION_NEEDS_RESTART,
     .fallback = "false",
     .help = "Only serve what another relay has archived. `primary` may then be left out."},

    {"scrub.rate", &type_size, IN_CONFIG(scrub.rate), .fallback = "4MiB",
     .help = "Bytes a second for the background check of stored files. 0 is off."},

    {"gaps.expire_after", &type_duration, IN_CONFIG(gaps.expire_after_ms), .fallback = "2h",
     .min = 10, .max = 10 * YEAR_MS,
     .help = "How long a gap in a GTID sequence may stay open before it needs a look."},
    {"gaps.max_open", &type_number, IN_CONFIG(gaps.max_open), .fallback = "200000",
     .min = 1, .max = 10000000,
     .help = "How many open gaps are tracked."},

    {"diff.user", &type_text, IN_CONFIG(diff.user), .inherits = "primary.user",
     .min = 1, .max = USER_NAME_MAX,
     .help = "The account that reads the tables on both sides."},
    PASSWORD_ROWS("diff.", IN_CONFIG(diff.password), 0,
                  "Its password. For the primary's account, by default the primary's."),
    {"diff.source", &type_server, IN_CONFIG(diff.source),
     .help = "The server to compare with. By default the primary; needed behind another relay."},
    {"diff.tls.mode", &type_choice, IN_CONFIG(diff.tls.mode), .inherits = "primary.tls.mode",
     .choices = tls_mode_names,
     .help = "TLS on a diff's links."},
    {"diff.tls.ca", &type_file, IN_CONFIG(diff.tls.ca), .inherits = "primary.tls.ca",
     .help = "The authority that those servers' certificates are checked against."},
    {"diff.tls.cert", &type_file, IN_CONFIG(diff.tls.cert), .inherits = "primary.tls.cert",
     .help = "A client certificate to show to them."},
    {"diff.tls.key", &type_file, IN_CONFIG(diff.tls.key), .inherits = "primary.tls.key",
     .help = "Its private key."},
    {"diff.repair.user", &type_text, IN_CONFIG(diff.repair.user), .min = 1, .max = USER_NAME_MAX,
     .help = "The account on replicas for `REPAIR DIFF`. Without it the relay writes nothing."},
    PASSWORD_ROWS("diff.repair.", IN_CONFIG(diff.repair.password), 0, "Its password."),
    {"diff.max_running", &type_number, IN_CONFIG(diff.max_running), .fallback = "4",
     .min = 1, .max = 64,
     .help = "Diffs at once. The others wait."},
    {"diff.history", &type_number, IN_CONFIG(diff.history), .fallback = "50",
     .min = 1, .max = 10000,
     .help = "How many finished diffs are kept."},
    {"diff.schedule", &type_schedule, IN_CONFIG(diff.schedule), OPTION_LIST,
     .help = "Diffs that start by themselves."},
    {"diff.watch.targets", &type_target, IN_CONFIG(diff.watch.targets), OPTION_LIST,
     .help = "The replicas whose changed rows are checked, or `all`. By default none."},
    {"diff.watch.tables", &type_table, IN_CONFIG(diff.watch.tables), OPTION_LIST,
     .help = "Each `db.table` or `db.*`. By default all."},
    {"diff.watch.every", &type_duration, IN_CONFIG(diff.watch.every_ms), .fallback = "10s",
     .min = 100, .max = 3600 * SECOND_MS,
     .help = "How often the rows that have changed are checked."},
    {"diff.watch.sweep", &type_duration, IN_CONFIG(diff.watch.sweep_ms), .fallback = "7d",
     .max = YEAR_MS,
     .help = "The time over which all the other rows are compared once. `0s` turns that off."},
    {"diff.watch.with", &type_diff_option, IN_CONFIG(diff.watch.with), OPTION_LIST | OPTION_SETTINGS,
     .help = "Options of `CREATE DIFF`, as in `{max_lag: 30s}`."},

    {"metrics.listen", &type_address, IN_CONFIG(metrics.listen), OPTION_NEEDS_RESTART,
     .help = "Where `/metrics`, `/healthz` and `/readyz` are served. By default nowhere."},

    {"web.listen", &type_address, IN_CONFIG(web.listen), OPTION_NEEDS_RESTART,
     .help = "Where the [status page](status.md) is served. By default nowhere."},
    {"web.tls", &type_boolean, IN_CONFIG(web.tls), OPTION_NEEDS_RESTART, .fallback = "false",
     .help = "Serve it over HTTPS, with the relay's certificate."},

    {"log.level", &type_choice, IN_CONFIG(log.level), .fallback = "info", .choices = log_level_names,
     .help = "The least that is logged."},
    {"log.format", &type_choice, IN_CONFIG(log.format), .fallback = "text", .choices = log_formats,
     .help = "The form of each line."},
};
// clang-format on

const struct option_type type_config =
    RECORD("config", struct config, config_options, finish_config);
