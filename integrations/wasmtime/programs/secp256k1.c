// Signs and verifies with libsecp256k1, whose field has limbs of 52 bits. Wasm has no product of
// 128 bits, so each is a call of `__multi3`, which makes it from halves.

#include "driver.h"
#include "secp256k1.h"
#include "secp256k1_preallocated.h"

// The crate gives each name a prefix.
#define SECP(name) rustsecp256k1_v0_14_##name

static void run_round(void) {
    char *room = allocate(SECP(context_preallocated_size)(SECP256K1_CONTEXT_NONE));
    SECP(context) *context = SECP(context_preallocated_create)(room, SECP256K1_CONTEXT_NONE);
    unsigned char secret[32] = {1}, message[64] = {0};
    for (int count = 0; count < 80; count++) {
        SECP(pubkey) key;
        SECP(ecdsa_signature) signature;
        secret[31] = count;
        require(SECP(ec_pubkey_create)(context, &key, secret), "making a key");
        require(SECP(ecdsa_sign)(context, &signature, message, secret, NULL, NULL), "signing");
        require(SECP(ecdsa_verify)(context, &signature, message, &key), "verifying");
        SECP(ecdsa_signature_serialize_compact)(context, message, &signature);
    }
    print_digest("secp256k1", (char *)message, sizeof message);
    free(room);
}
