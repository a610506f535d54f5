apiVersion: v2
name: certificate
version: 0.1.0
