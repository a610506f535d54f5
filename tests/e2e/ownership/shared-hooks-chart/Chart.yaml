apiVersion: v2
name: shared-hooks
description: Hooks whose name and namespace do not follow from the release's
version: 0.1.0
