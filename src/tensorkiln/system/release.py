"""The version of this release, for the packages that cannot import the public interface above them."""

VERSION = "0.1.0"
