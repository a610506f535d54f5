apiVersion: v2
name: tenant
description: The parts of Cozystack's tenant cluster chart that outlive an uninstall
version: 0.1.0
