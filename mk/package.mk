# `make package` writes a .deb and a relocatable tarball to BUILD/package.

PACKAGES_package += dpkg-dev=dpkg-shlibdeps patchelf=patchelf gfortran=$(firstword $(FC))
PACKAGES_test += $(PACKAGES_package)

# The repository's git identity, or else that of its last commit.
MAINTAINER ?= $(shell name=$$(git config user.name) && email=$$(git config user.email) && \
	echo "$$name <$$email>" || git log -1 --format='%cn <%ce>')

.PHONY: package run-package

package: packages
	@$(MAKE) -s run-package

# mpifort runs FC, which users do not have if it is a path outside /usr/bin.
run-package: export PACKAGE_MAINTAINER = $(MAINTAINER)
run-package: all
	@$(PYTHON) -B -m tools.package $(BUILD) $(VERSION) "$$PACKAGE_MAINTAINER" \
		$(filter-out /usr/bin/%,$(filter /%,$(FC)))
