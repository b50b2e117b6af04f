# Every node can have this same file, and only peers is needed. Then run
#
#   systemctl enable --now rdmaprobed
#
# Every key is in /usr/share/doc/rdmaprobed/docs/reference/configuration.md.

# peers: ["node[1-3]"]
