# make install   the program, its manual page, example, alert rules, dashboard and systemd files
# make deb       the same as build/binrelay_VERSION_ARCH.deb

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*BINRELAY_VERSION "\(.*\)"/\1/p' common/version.h)

.PHONY: install uninstall deb

INSTALLED := bin/binrelay share/man/man8/binrelay.8 lib/systemd/system/binrelay.service \
	lib/sysusers.d/binrelay.conf share/binrelay/proxy.yaml.example share/binrelay/alerts.yml \
	share/binrelay/orchestrator-hook share/binrelay/grafana.json lib/systemd/system/binrelay@.service
DOCS := $(wildcard docs/*.md docs/*/*.md docs/*.svg docs/*.png)
INSTALLED_DOCS := $(DOCS:docs/%=share/doc/binrelay/%)
# $(call fill_in,TEMPLATE,TARGET)
fill_in = sed 's|@PREFIX@|$(PREFIX)|g; s|@VERSION@|$(VERSION)|g' $1 > "$2" && chmod 644 "$2"

install: TO = $(DESTDIR)$(PREFIX)
install: $(BUILD)/binrelay
	umask 022 && mkdir -p $(foreach folder,$(sort $(dir $(INSTALLED) $(INSTALLED_DOCS))),"$(TO)/$(folder)")
	install -m 755 $< "$(TO)/bin/binrelay"
	install -m 644 proxy.yaml.example packaging/alerts.yml packaging/grafana.json "$(TO)/share/binrelay"
	install -m 755 packaging/orchestrator-hook "$(TO)/share/binrelay"
	for page in $(DOCS:docs/%=%); do install -m 644 docs/$$page "$(TO)/share/doc/binrelay/$$page" || exit; done
	install -m 644 packaging/sysusers.conf "$(TO)/lib/sysusers.d/binrelay.conf"
	$(call fill_in,packaging/binrelay.8.in,$(TO)/share/man/man8/binrelay.8)
	$(call fill_in,packaging/binrelay.service.in,$(TO)/lib/systemd/system/binrelay.service)
	sed -f packaging/template-unit.sed "$(TO)/lib/systemd/system/binrelay.service" | \
		install -m 644 /dev/stdin "$(TO)/lib/systemd/system/binrelay@.service"

uninstall:
	$(RM) $(foreach file,$(INSTALLED) $(INSTALLED_DOCS),"$(DESTDIR)$(PREFIX)/$(file)")

deb:
	@scripts/install-packages build deb
	$(RM) -r $(BUILD)/deb
	@$(MAKE) $(PARALLEL) install PREFIX=/usr DESTDIR=$(BUILD)/deb/root
	packaging/debian/build $(VERSION) $(BUILD)/deb $(BUILD)
