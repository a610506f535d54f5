# The injection that Orderly makes for a `requester` owner. The benchmark fills in the capitals.
package bench

pod := {
	"apiVersion": "v1",
	"kind": "Pod",
	"name": input.request.userInfo.extra["authentication.kubernetes.io/pod-name"][0],
	"uid": input.request.userInfo.extra["authentication.kubernetes.io/pod-uid"][0],
}

is_present if {
	found := http.send(object.union(TRUST, {
		"method": "GET",
		"url": concat("/", [API_SERVER, "api/v1/namespaces", input.request.namespace, "pods", pod.name]),
		"headers": HEADERS,
	}))
	found.body.metadata.uid == pod.uid
}

# Only matching Secrets are ever sent, so the rule needs no default.
main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": true,
		"patchType": "JSONPatch",
		"patch": base64.encode(json.marshal([
			{"op": "add", "path": "/metadata/ownerReferences", "value": [pod]},
			{"op": "add", "path": "/metadata/annotations", "value": {
				"orderly.dev/rule": "scan",
				"orderly.dev/reference": json.marshal({"owner": pod}),
			}},
		])),
	},
} if {
	startswith(input.request.object.metadata.name, "scan-")
	not input.request.object.metadata.ownerReferences
	CONFIRMED
}
