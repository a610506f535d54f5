apiVersion: v2
name: renaming
description: A Deployment, and a Secret that declares it as its owner
version: 1.0.0
