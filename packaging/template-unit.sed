# Makes binrelay@.service of binrelay.service, so that the two have the same protections.
s|^Description=.*|& (%i)|
s|/etc/binrelay/proxy\.yaml|/etc/binrelay/%i.yaml|
/^EnvironmentFile=/a\
EnvironmentFile=-/etc/binrelay/%i.environment\
SyslogIdentifier=binrelay@%i
