apiVersion: v2
name: hooks
description: One Job for each of the hooks in its values
version: 0.1.0
