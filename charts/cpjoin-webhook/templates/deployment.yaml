{{- $certManager := .Values.certificates.certManager.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cpjoin.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "cpjoin.selector" . | nindent 6 }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        {{- merge (include "cpjoin.selector" . | fromYaml) (include "cpjoin.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "cpjoin.name" . }}
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- include "cpjoin.placement" . | trim | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "cpjoin.selector" . | nindent 14 }}
      securityContext:
        {{- include "cpjoin.podSecurity" . | nindent 8 }}
      containers:
        - name: webhook
          image: {{ include "cpjoin.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --name={{ include "cpjoin.name" . }}
            - --namespace={{ .Release.Namespace }}
            - --pod=$(POD_NAME)
            - --mode={{ .Values.mode }}
            - --cri-socket-removal={{ .Values.criSocket.removal }}
            - --sweep={{ .Values.sweep.enabled }}
            - --sweep-interval={{ .Values.sweep.interval }}
            - --verify-nodes={{ include "cpjoin.verifies" . | default "false" }}
            {{- if $certManager }}
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
            {{- else }}
            - --ca-lifetime={{ .Values.certificates.caLifetime }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: https
              containerPort: 8443
            - name: metrics
              containerPort: 8080
          # The server listens once it has a certificate, which takes an API server.
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- include "cpjoin.containerSecurity" . | nindent 12 }}
          {{- if $certManager }}
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ include "cpjoin.name" . }}-tls
          {{- end }}
