/*
 * The rules of packaging/alerts.yml, judged inside the relay and in the same words. A rule here
 * fires as soon as its condition holds, where Prometheus would first wait.
 */
#pragma once

#include "proxy/metrics/host.h"

struct activity;
struct alert_check;

struct alert_rule {
    const char *name;
    bool is_critical;
    const char *summary; /* a {} stands for the subject */
    const char *advice;

    void (*check)(struct alert_check *check);
    const char *metric; /* for the checks that several rules share */
    double limit;
    const char *(*explain)(const struct metrics_host *host); /* or NULL */
};

/* Critical ones first. It ends with a row of zeros. */
extern const struct alert_rule alert_rules[];

/* `subject` is the replica, peer or client that it is about. Both texts may be "". */
typedef void alert_fn(void *arg, const struct alert_rule *rule, const char *subject,
                      const char *detail);
/* Calls `fire` for each subject for which the rule holds now. */
void alert_judge(const struct alert_rule *rule, const struct metrics_host *host,
                 const struct activity *activity, alert_fn *fire, void *arg);
