#!/bin/sh
# The Python package has a copy of this under each of Kaldi's names, in libexec/nnetkit.
exec "${0%/*}/../../bin/nnetkit" "${0##*/}" "$@"
