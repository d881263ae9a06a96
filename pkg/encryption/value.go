package encryption

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"
)

// An encrypted value begins "k8s:enc:KIND:VERSION:NAME:".
const encryptedMark = "k8s:enc:"

// WriterOf returns the key that has written a stored value, and whether that encrypts.
func WriterOf(value []byte) (id KeyID, encrypted bool) {
	parts := bytes.SplitN(value, []byte(":"), 6)
	if len(parts) < 6 || !bytes.HasPrefix(value, []byte(encryptedMark)) {
		return plain.KeyID, false
	}
	return KeyID{Kind: string(parts[2]), Name: string(parts[4])}, true
}

// Reads reports whether an API server with the configuration can read the value that etcd has at prefix+etcdKey.
func (c Config) Reads(prefix, etcdKey string, value []byte) bool {
	object, known := objectAt(etcdKey)
	keys := c.keysOf(object.Resource)
	if !known {
		keys = slices.Concat(append(slices.Collect(maps.Values(c.keys)), []key{plain})...)
	}
	return slices.ContainsFunc(keys, func(k key) bool { return k.reads(prefix+etcdKey, value) })
}

func (k key) reads(etcdKey string, value []byte) bool {
	if !bytes.HasPrefix(value, []byte(encryptedMark)) {
		return k == plain
	}
	kind, rest, _ := strings.Cut(string(value[len(encryptedMark):]), ":")
	version, rest, _ := strings.Cut(rest, ":")
	sealed, named := strings.CutPrefix(rest, k.Name+":")
	if k.Kind == kms { // only its plugin has the keys
		return kind == kms && named && version == k.plugin.version
	}
	return kind == k.Kind && named && decrypts(kind, []byte(k.secret), etcdKey, []byte(sealed))
}

// decrypts tries a key on what a cipher has sealed, which begins with its nonce.
func decrypts(kind string, key []byte, etcdKey string, sealed []byte) bool {
	const boxNonce, boxKey = 24, 32
	if kind == "secretbox" {
		if len(key) != boxKey || len(sealed) < boxNonce {
			return false
		}
		_, opened := secretbox.Open(nil, sealed[boxNonce:], (*[boxNonce]byte)(sealed), (*[boxKey]byte)(key))
		return opened
	}
	block, err := aes.NewCipher(key)
	if err != nil || len(sealed) < 2*aes.BlockSize {
		return false
	}
	if kind == "aesgcm" {
		gcm, err := cipher.NewGCM(block)
		if err == nil {
			_, err = gcm.Open(nil, sealed[:gcm.NonceSize()], sealed[gcm.NonceSize():], []byte(etcdKey))
		}
		return err == nil
	}
	// CBC has no tag, but an object begins with protobuf's magic number, or as JSON does.
	first := make([]byte, aes.BlockSize)
	cipher.NewCBCDecrypter(block, sealed[:aes.BlockSize]).CryptBlocks(first, sealed[aes.BlockSize:2*aes.BlockSize])
	return bytes.HasPrefix(first, []byte("k8s\x00")) || bytes.HasPrefix(first, []byte(`{"`))
}
