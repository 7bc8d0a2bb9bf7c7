;; What the vector instructions compute.

;; Of a register or a value, as many bits as the instructions of this root have. Above a shorter one
;; lies garbage.
(def (vector_bits) (if (split (is_set Double)) 256 128))
(def (whole r) (extend None (vector_bits) r))

;;;; Which there are ;;;;

(def (has_simd op)
  (match op
    (Movddup (supports Sse3))
    (Phaddw Phaddd Pmulhrsw Pmaddubsw Pshufb Palignr Pabsb Pabsw Pabsd (supports Ssse3))
    (Pmulld Pmuldq Pminsb Pminsd Pminuw Pminud Pmaxsb Pmaxsd Pmaxuw Pmaxud Pcmpeqq Packusdw Pblendw
     Insertps Pinsrb Pinsrd Pinsrq Roundps Roundpd Pmovsxbw Pmovsxwd Pmovsxdq Pmovzxbw Pmovzxwd
     Pmovzxdq Pmovsxbd Pmovsxwq Pmovzxbd Pmovzxwq Pextrb Pextrd Pextrq Pblendvb Blendvps Blendvpd
      (supports Sse41))
    (Pcmpgtq (supports Sse42))
    (Broadcastss (supports Avx))
    (Pbroadcastb Pbroadcastw Pbroadcastd Pbroadcastq Permq Inserti128 Extracti128 (supports Avx2))
    (Fmaddps Fmaddpd Fmsubps Fmsubpd Fnmaddps Fnmaddpd Fnmsubps Fnmsubpd
      (and (supports Avx) (is_set Fma)))
    (Dpbusd (and (supports Avx) (is_set AvxVnni)))
    (Pabsq Psraq Cvtudq2ps (has_evex Avx512f))
    (Pmullq (has_evex Avx512dq))
    (Popcntb (has_evex Avx512bitalg))
    (Permi2b (has_evex Avx512vbmi))
    (DpbusdEvex (has_evex Avx512vnni))
    (_ true)))

;; The encoder has these for 128 bits only.
(def (has_evex part) (and (is_set part) (is_set Avx512vl) (not (split (is_set Double)))))
(def (has_size_of_root op)
  (match op
    (Movss Movsd Movlhps Insertps Pinsrb Pinsrw Pinsrd Pinsrq (not (is_set Double)))
    (_ true)))

;; The term that emits each.
(enum Emitter ByVop ByVmap ByVread ByVop3 ByVblend)
(def (emitter op)
  (match op
    (Pabsb Pabsw Pabsd Pabsq Popcntb Sqrtps Sqrtpd Roundps Roundpd Cvtdq2ps Cvtudq2ps Cvtdq2pd
     Cvttps2dq Cvttpd2dq Cvtps2pd Cvtpd2ps Pshufd Pshuflw Pshufhw Pmovsxbw Pmovsxwd Pmovsxdq Pmovzxbw
     Pmovzxwd Pmovzxdq Pmovsxbd Pmovsxwq Pmovzxbd Pmovzxwq Pbroadcastb Pbroadcastw Pbroadcastd
     Pbroadcastq Broadcastss Movddup Permq Extracti128
      ByVmap)
    (Pmovmskb Movmskps Movmskpd Pextrb Pextrw Pextrd Pextrq ByVread)
    (Fmaddps Fmaddpd Fmsubps Fmsubpd Fnmaddps Fnmaddpd Fnmsubps Fnmsubpd Permi2b Dpbusd DpbusdEvex
      ByVop3)
    (Pblendvb Blendvps Blendvpd ByVblend)
    (_ ByVop)))
(def (emits by op) (and (= (emitter op) by) (has_simd op) (has_size_of_root op)))

;; The lanes that it reads.
(def (simd_lane op)
  (match op
    (Paddb Psubb Paddsb Paddusb Psubsb Psubusb Pavgb Pminsb Pminub Pmaxsb Pmaxub Pcmpeqb Pcmpgtb
     Punpcklbw Punpckhbw Pinsrb Pabsb Popcntb Pmovsxbw Pmovzxbw Pmovsxbd Pmovzxbd Pbroadcastb Pmovmskb
     Pextrb Pblendvb
      8)
    (Paddw Psubw Paddsw Paddusw Psubsw Psubusw Pavgw Phaddw Pmullw Pmulhw Pmulhuw Pmulhrsw Pmaddubsw
     Pminsw Pminuw Pmaxsw Pmaxuw Pcmpeqw Pcmpgtw Packsswb Packuswb Punpcklwd Punpckhwd Psllw Psrlw
     Psraw Pinsrw Pabsw Pmovsxwd Pmovzxwd Pmovsxwq Pmovzxwq Pbroadcastw Pextrw
      16)
    (Paddq Psubq Pmullq Pmuldq Pmuludq Pcmpeqq Pcmpgtq Addpd Subpd Mulpd Divpd Minpd Maxpd Cmppd
     Punpcklqdq Punpckhqdq Psllq Psrlq Psraq Movsd Pinsrq Pabsq Sqrtpd Roundpd Cvttpd2dq Cvtpd2ps
     Pbroadcastq Movmskpd Pextrq Fmaddpd Fmsubpd Fnmaddpd Fnmsubpd Blendvpd Psadbw
      64)
    (_ 32)))

(def (is_lane_shift op) (match op (Psllw Pslld Psllq Psrlw Psrld Psrlq Psraw Psrad Psraq true) (_ false)))

;; How many bits it reads of its last operand, if that may be in memory, and otherwise 0.
(def (memory_bits op)
  (match op
    (Cvtdq2pd Cvtps2pd Pmovsxbw Pmovsxwd Pmovsxdq Pmovzxbw Pmovzxwd Pmovzxdq (/ (vector_bits) 2))
    (Pmovsxbd Pmovsxwq Pmovzxbd Pmovzxwq (/ (vector_bits) 4))
    (Pbroadcastb Pbroadcastw Pbroadcastd Pbroadcastq Broadcastss Insertps Pinsrb Pinsrw Pinsrd Pinsrq
      (simd_lane op))
    (Movddup (if (split (is_set Double)) 256 64))
    (Movss Movsd Movlhps Permq Inserti128 Extracti128 0)
    (_ (if (is_lane_shift op) 0 (vector_bits)))))

;; Without AVX, 128 bits in memory must be aligned.
(def (takes op b)
  (and (implies b.is_immediate (is_lane_shift op))
       (if (in_memory b)
           (and (= b.loaded (memory_bits op)) (or (ult b.loaded 128) (supports Avx)))
           (!= op Broadcastss))))

;;;; Two operands ;;;;

(def (vop_result op a b imm)
  (match op
    (Inserti128 (with_lane (extend None 256 a) (extend None 128 b) (& imm 1)))
    (_ (let ((a (whole a)) (b (whole b)))
         (if (is_lane_shift op)
             (each (simd_lane op) ((x a)) (shifted_lane op x (low 64 b)))
             (each 128 ((x a) (y b)) (within_half op (simd_lane op) x y (low 8 imm))))))))

(def (shifted_lane op x count)
  (let ((count (if (ult count (width x)) (low (width x) count) (width x))))
    (match op
      (Psllw Pslld Psllq (shl x count))
      (Psrlw Psrld Psrlq (lshr x count))
      (_ (ashr x count)))))

(def (interleaved size a b) (each size ((x a) (y b)) (concat y x)))
(def (selected size v imm i) (lane size v (slice (* 2 i) 2 imm)))

(def (within_half op size a b imm)
  (match op
    (Phaddw Phaddd (pairwise_sums size a b))
    (Packsswb Packssdw (narrowed_lanes Sign Sign (/ size 2) (concat b a)))
    (Packuswb Packusdw (narrowed_lanes Sign Zero (/ size 2) (concat b a)))
    (Punpcklbw Punpcklwd Punpckldq Punpcklqdq (interleaved size (lower_half a) (lower_half b)))
    (Punpckhbw Punpckhwd Punpckhdq Punpckhqdq (interleaved size (upper_half a) (upper_half b)))
    (Pshufb (shuffled_bytes a b))
    (Shufps (for concat (i 4) (selected 32 (if (ult i 2) a b) imm i)))
    (Palignr (looked_up (concat a b) (for concat (i 16) (if (ult imm 32) (+ imm i) (low 8 32)))))
    (Pblendw (for concat (i 8) (if (slice i 1 imm) (lane 16 b i) (lane 16 a i))))
    (Movss Movsd (with_lane a (low size b) 0))
    (Movlhps (concat (lower_half b) (lower_half a)))
    (Pinsrb Pinsrw Pinsrd Pinsrq (with_lane a (low size b) (& imm (- (/ 128 size) 1))))
    (Insertps
      (let ((full (with_lane a (selected 32 b imm 3) (slice 4 2 imm))))
        (for concat (i 4) (if (slice i 1 imm) (low 32 0) (lane 32 full i)))))
    (Pand Andps (& a b))
    (Pandn Andnps (& (not a) b))
    (Por Orps (| a b))
    (Pxor Xorps (^ a b))
    (_ (each size ((x a) (y b)) (lane_result op x y imm)))))

(def (lane_result op x y imm)
  (match op
    (Paddb Paddw Paddd Paddq (+ x y))
    (Psubb Psubw Psubd Psubq (- x y))
    (Paddsb Paddsw (saturating_sum Sign x y))
    (Paddusb Paddusw (saturating_sum Zero x y))
    (Psubsb Psubsw (saturating_difference Sign x y))
    (Psubusb Psubusw (saturating_difference Zero x y))
    (Pavgb Pavgw (average x y))
    (Pmullw Pmulld Pmullq (* x y))
    (Pmulhw (upper_half (long_product Sign x y)))
    (Pmulhuw (upper_half (long_product Zero x y)))
    (Pmulhrsw (low 16 (rounded_product x y)))
    (Pmuldq (long_product Sign (lower_half x) (lower_half y)))
    (Pmuludq (long_product Zero (lower_half x) (lower_half y)))
    (Pmaddwd (dot_of_halves x y))
    (Pmaddubsw (saturating_dot x y))
    (Psadbw (sum_of_distances x y))
    (Pminsb Pminsw Pminsd (if (slt x y) x y))
    (Pminub Pminuw Pminud (if (ult x y) x y))
    (Pmaxsb Pmaxsw Pmaxsd (if (slt x y) y x))
    (Pmaxub Pmaxuw Pmaxud (if (ult x y) y x))
    (Pcmpeqb Pcmpeqw Pcmpeqd Pcmpeqq (sext (width x) (= x y)))
    (Pcmpgtb Pcmpgtw Pcmpgtd Pcmpgtq (sext (width x) (slt y x)))
    (Addps Addpd (sse_result Add x y))
    (Subps Subpd (sse_result Sub x y))
    (Mulps Mulpd (sse_result Mul x y))
    (Divps Divpd (sse_result Div x y))
    (Minps Minpd (sse_result Min x y))
    (Maxps Maxpd (sse_result Max x y))
    (Cmpps Cmppd (sext (width x) (meets_predicate imm x y)))))

(def (predicate_of cc)
  (match cc
    (Equal 0) (LessThan 1) (LessThanOrEqual 2) (Unordered 3) (NotEqual 4)
    (UnorderedOrGreaterThanOrEqual 5) (UnorderedOrGreaterThan 6) (Ordered 7) (UnorderedOrEqual 8)
    (UnorderedOrLessThan 9) (UnorderedOrLessThanOrEqual 10) (OrderedNotEqual 12)
    (GreaterThanOrEqual 13) (GreaterThan 14)))

;; Bit 2 inverts the answer, and bit 3 inverts it for NaNs alone.
(def (meets_predicate imm x y)
  (let ((answers (concat (concat (unordered x y) (float_compares LessThanOrEqual x y))
                         (concat (float_less x y) (float_equal x y)))))
    (^ (^ (lane 1 answers imm) (slice 2 1 imm)) (& (slice 3 1 imm) (unordered x y)))))

(def (encodes_immediate op b imm)
  (and (ult imm 256)
       (implies b.is_immediate (ult (low 64 b.value) 256))
       (match op
         (Cmpps Cmppd (or (ult imm 8) (supports Avx)))
         (Insertps (implies (in_memory b) (ult imm 64)))
         (_ true))))

;;;; One operand ;;;;

(def (vmap_result op a imm)
  (let ((size (simd_lane op)))
    (match op
      (Extracti128 (lane 128 (extend None 256 a) imm))
      (Permq (let ((a (extend None 256 a))) (for concat (i 4) (selected 64 a imm i))))
      (Pbroadcastb Pbroadcastw Pbroadcastd Pbroadcastq Broadcastss
        (for concat (i (/ (vector_bits) size)) (low size a)))
      (Pmovsxbw Pmovsxwd Pmovsxdq (widened_lanes Sign (* 2 size) size (lower_half (whole a))))
      (Pmovzxbw Pmovzxwd Pmovzxdq (widened_lanes Zero (* 2 size) size (lower_half (whole a))))
      (Pmovsxbd Pmovsxwq (widened_lanes Sign (* 4 size) size (low (/ (vector_bits) 4) a)))
      (Pmovzxbd Pmovzxwq (widened_lanes Zero (* 4 size) size (low (/ (vector_bits) 4) a)))
      (Cvtdq2pd (each 32 ((x (lower_half (whole a)))) (int_to_float Sign 64 x)))
      (Cvtps2pd (converted_lanes 32 (lower_half (whole a))))
      (Cvtpd2ps (zext (vector_bits) (converted_lanes 64 (whole a))))
      (Cvttpd2dq (zext (vector_bits) (each 64 ((x (whole a))) (truncated_or_least 32 x))))
      (Movddup Pshufd Pshuflw Pshufhw (each 128 ((x (whole a))) (permuted op x imm)))
      (_ (each size ((x (whole a))) (mapped_lane op x imm))))))

(def (permuted op x imm)
  (match op
    (Movddup (concat (lower_half x) (lower_half x)))
    (Pshufd (for concat (i 4) (selected 32 x imm i)))
    (Pshuflw (concat (upper_half x) (for concat (i 4) (selected 16 (lower_half x) imm i))))
    (Pshufhw (concat (for concat (i 4) (selected 16 (upper_half x) imm i)) (lower_half x)))))

(def (mapped_lane op x imm)
  (match op
    (Pabsb Pabsw Pabsd Pabsq (if (top x) (- 0 x) x))
    (Popcntb (ones_in x))
    (Sqrtps Sqrtpd (fp_sqrt (width x) x))
    (Roundps Roundpd
      (lane (width x) (for concat (i 4) (sse_result (rounding_number i) x x)) imm))
    (Cvtdq2ps (int_to_float Sign 32 x))
    (Cvtudq2ps (int_to_float Zero 32 x))
    (Cvttps2dq (truncated_or_least 32 x))))
(def (rounding_number i) (if (= i 0) Nearest (if (= i 1) Floor (if (= i 2) Ceil Trunc))))

(def (vread_result op a imm)
  (match op
    (Pmovmskb Movmskps Movmskpd (top_bits (simd_lane op) a))
    (_ (lane (simd_lane op) a imm))))

;;;; Three operands ;;;;

(def (vop3_result op a b c)
  (match op
    (Permi2b (each 8 ((k a)) (lane 8 (concat c b) k)))
    (_ (each (simd_lane op) ((x a) (y b) (z c))
         (match op
           (Dpbusd DpbusdEvex (+ x (dot_of_bytes Zero Sign y z)))
           (Fmaddps Fmaddpd (float_fma y z x))
           (Fmsubps Fmsubpd (float_fma y z (negated x)))
           (Fnmaddps Fnmaddpd (float_fma (negated y) z x))
           (Fnmsubps Fnmsubpd (float_fma (negated y) z (negated x))))))))
