;; What CLIF means, for scalars of up to 64 bits.

;; The low bits of `reg` are the value, and the rest are arbitrary. `node` is its definition.
(model Value
  (record (ty (any Type)) (reg (fresh 64)) (node (any Node))
          (has_run (fresh 1))         ; It is an operand, so computing it did not trap.
          (demanded (fresh 64))       ; The bits that anything reads.
          (asked (any Extension))))   ; What its users want above it, if it is a load.
(model Inst (record (ty (any Type)) (node (any Node))))
;; `place` stands for the address and the trap code. The low bits of `data` are the bytes there.
(model Access (record (ty (any Type)) (place (fresh 64)) (data (fresh 64))))
(model StackSlot (fresh 64))

(def (bits v) (low v.ty v.reg))
(def (bytes access) (low access.ty access.data))
(def (is_nonzero v) (!= (bits v) 0))
(def (is_zero_or_one v) (and (is_int v.ty) (ult (bits v) 2)))
(def (same_value a b) (and (= a.ty b.ty) (= (bits a) (bits b))))
(def (new_value ty node value)
  (record (ty ty) (reg (extend None 64 value)) (node node) (has_run true)
          (demanded (fresh 64)) (asked (any Extension))))
(def (in_order order value) (match order (Little value) (Big (reverse 8 value))))

(def (is_defined v)
  (and (is_typed v.ty v.node)
       (match v.node
         ((Int c) (= c (sext 64 (bits v))))
         ((Float c) (= c (zext 64 (bits v))))
         ((Unary op x) (and x.has_run (= (bits v) (meaning v.ty v.node))))
         (_ (= (bits v) (meaning v.ty v.node))))
       (or (= (trap_of v.ty v.node) 0) (not v.has_run))))

;;;; What the verifier lets through ;;;;

(def (is_typed ty node)
  (match node
    (Int (is_int ty))
    (Float (is_float ty))
    (StackAddr (= ty I64))
    ((Nullary op) (= op Debugtrap))
    ((Unary op x) (is_typed_unary op ty x.ty))
    ((Binary op x y) (and (= x.ty ty) (is_typed_binary op ty y.ty)))
    ((Ternary op x y z)
      (and (= y.ty ty)
           (match op
             (Select SelectSpectreGuard (and (is_int x.ty) (= z.ty ty)))
             (Bitselect (and (= x.ty ty) (= z.ty ty)))
             (Fma (and (is_float ty) (= x.ty ty) (= z.ty ty)))
             (UaddOverflowCin SaddOverflowCin UsubOverflowBin SsubOverflowBin
               (and (is_int ty) (= x.ty ty) (is_int z.ty)))
             (_ false))))
    ((Icmp cc x y) (and (= ty I8) (is_int x.ty) (= x.ty y.ty)))
    ((Fcmp cc x y) (and (= ty I8) (is_float x.ty) (= x.ty y.ty)))
    ((AddOrTrap x y code) (and (is_wide ty) (= x.ty ty) (= y.ty ty) (!= code 0)))
    ((Load order ext access) (if (= ext None) (= access.ty ty) (is_narrower_int access.ty ty)))
    ((Store order x access) (or (= access.ty x.ty) (is_narrower_int access.ty x.ty)))
    ((Trap code) (!= code 0))
    ((CondTrap op x code) (and (is_int x.ty) (!= code 0)))
    ((Brif x) (is_int x.ty))
    ((BrTable x len) (and (= x.ty I32) (ult len 0x100000000)))
    (_ false)))

(def (is_narrower_int a b) (and (is_int a) (is_int b) (is_narrower a b)))

(def (is_typed_unary op to from)
  (match op
    (Ineg Iabs Bitrev Clz Cls Ctz Popcnt (and (is_int to) (= from to)))
    (Bswap (and (is_int to) (!= to I8) (= from to)))
    (Bnot (= from to))
    (Bmask (and (is_int to) (is_int from)))
    (Sqrt Fneg Fabs Ceil Floor Trunc Nearest (and (is_float to) (= from to)))
    (Uextend Sextend (is_narrower_int from to))
    (Ireduce (is_narrower_int to from))
    (Bitcast (= (width from) (width to)))
    (Fpromote (and (= from F32) (= to F64)))
    (Fdemote (and (= from F64) (= to F32)))
    (FcvtToUint FcvtToSint FcvtToUintSat FcvtToSintSat (and (is_float from) (is_int to)))
    (FcvtFromUint FcvtFromSint (and (is_int from) (is_float to)))
    (_ false)))

(def (is_typed_binary op ty second)
  (match op
    (Iadd Isub Imul Umulhi Smulhi Udiv Sdiv Urem Srem Smin Umin Smax Umax
     UaddOverflow SaddOverflow UsubOverflow SsubOverflow UmulOverflow SmulOverflow
      (and (is_int ty) (= second ty)))
    (Band Bor Bxor (= second ty))
    (Ishl Ushr Sshr Rotl Rotr (and (is_int ty) (is_int second)))
    (Fadd Fsub Fmul Fdiv Fmin Fmax Fcopysign (and (is_float ty) (= second ty)))
    (_ false)))

;;;; Results ;;;;

;; The first result, if there is no trap.
(def (meaning ty node)
  (match node
    ((Int c) (Float c) (low ty c))
    ((StackAddr slot offset) (+ slot offset))
    ((Unary op x) (unary_meaning op ty (bits x)))
    ((Binary op x y)
      (match op
        (Ishl Ushr Sshr Rotl Rotr (shift_meaning op (bits x) y.reg))
        (_ (binary_meaning op (bits x) (bits y)))))
    ((Ternary op x y z)
      (match op
        (Select SelectSpectreGuard (if (is_nonzero x) (bits y) (bits z)))
        (Bitselect (| (& (bits x) (bits y)) (& (not (bits x)) (bits z))))
        (Fma (float_fma (bits x) (bits y) (bits z)))
        (_ (low ty (true_result op (bits x) (bits y) (is_nonzero z))))))
    ((Icmp cc x y) (zext 8 (compares cc (bits x) (bits y))))
    ((Fcmp cc x y) (zext 8 (float_compares cc (bits x) (bits y))))
    ((AddOrTrap x y) (+ (bits x) (bits y)))
    ((Load order ext access) (extend ext ty (in_order order (bytes access))))))

(def (unary_meaning op ty x)
  (match op
    (Ineg (- 0 x))
    (Iabs (if (top x) (- 0 x) x))
    (Bnot (not x))
    (Bitrev (reverse 1 x))
    (Bswap (reverse 8 x))
    (Clz (zext ty (zeros_above x)))
    (Cls (zext ty (signs_above x)))
    (Ctz (zext ty (zeros_below x)))
    (Popcnt (zext ty (ones_in x)))
    (Bmask (sext ty (!= x 0)))
    (Uextend (zext ty x))
    (Sextend (sext ty x))
    (Ireduce Bitcast (low ty x))
    (Sqrt (fp_sqrt ty x))
    (Fneg (negated x))
    (Fabs (magnitude x))
    (Ceil (fp_ceil ty x))
    (Floor (fp_floor ty x))
    (Trunc (fp_trunc ty x))
    (Nearest (fp_nearest ty x))
    (Fpromote Fdemote (fp_convert ty x))
    (FcvtToUint FcvtToUintSat (saturated Zero ty x))
    (FcvtToSint FcvtToSintSat (saturated Sign ty x))
    (FcvtFromUint (int_to_float Zero ty x))
    (FcvtFromSint (int_to_float Sign ty x))))

(def (shift_meaning op x count)
  (match op
    (Ishl (shl x (count_for x count)))
    (Ushr (lshr x (count_for x count)))
    (Sshr (ashr x (count_for x count)))
    (Rotl (rotate_right x (- 0 count)))
    (Rotr (rotate_right x count))))

(def (binary_meaning op x y)
  (match op
    (Iadd (+ x y))
    (Isub (- x y))
    (Imul (* x y))
    (Umulhi (high_half Zero x y))
    (Smulhi (high_half Sign x y))
    (Udiv (quotient Zero x y))
    (Sdiv (quotient Sign x y))
    (Urem (remainder Zero x y))
    (Srem (if (split (= y -1)) (low (width x) 0) (remainder Sign x y)))
    (Smin (if (slt x y) x y))
    (Umin (if (ult x y) x y))
    (Smax (if (slt x y) y x))
    (Umax (if (ult x y) y x))
    (Band (& x y))
    (Bor (| x y))
    (Bxor (^ x y))
    (Fadd (fp_add (width x) x y))
    (Fsub (float_sub x y))
    (Fmul (fp_mul (width x) x y))
    (Fdiv (fp_div (width x) x y))
    (Fmin (float_min x y))
    (Fmax (float_max x y))
    (Fcopysign (with_sign (top y) x))
    (_ (low (width x) (true_result op x y false)))))

;;;; Overflow and traps ;;;;

(def (reading_of op)
  (match op
    (UaddOverflow UaddOverflowCin UsubOverflow UsubOverflowBin UmulOverflow Zero)
    (SaddOverflow SaddOverflowCin SsubOverflow SsubOverflowBin SmulOverflow Sign)))

(def (true_result op x y carry)
  (match op
    (UaddOverflow SaddOverflow UaddOverflowCin SaddOverflowCin (true_sum (reading_of op) x y carry))
    (UsubOverflow SsubOverflow UsubOverflowBin SsubOverflowBin
      (true_difference (reading_of op) x y carry))
    (UmulOverflow SmulOverflow (true_product (reading_of op) x y))))

;; The second result.
(def (overflows ty node)
  (match node
    ((Binary op x y) (exceeds (reading_of op) ty (true_result op (bits x) (bits y) false)))
    ((Ternary op x y z)
      (exceeds (reading_of op) ty (true_result op (bits x) (bits y) (is_nonzero z))))))

;; A fault in memory is not among these: its code is part of the access.
(def (trap_of ty node)
  (match node
    ((Unary op x)
      (match op
        (FcvtToUint (conversion_trap Zero ty (bits x)))
        (FcvtToSint (conversion_trap Sign ty (bits x)))
        (_ (no_trap))))
    ((Binary op x y)
      (match op
        (Udiv Urem Srem (trap_when (= (bits y) 0) ($INTEGER_DIVISION_BY_ZERO)))
        (Sdiv (if (= (bits y) 0)
                  ($INTEGER_DIVISION_BY_ZERO)
                  (trap_when (quotient_overflows (bits x) (bits y)) ($INTEGER_OVERFLOW))))
        (_ (no_trap))))
    ((AddOrTrap x y code) (trap_when (ult (+ (bits x) (bits y)) (bits x)) code))
    ((Trap code) code)
    ((CondTrap op x code)
      (trap_when (match op (Trapz (not (is_nonzero x))) (Trapnz (is_nonzero x))) code))
    (_ (no_trap))))

(def (conversion_trap ext ty x)
  (if (is_nan x)
      ($BAD_CONVERSION_TO_INTEGER)
      (trap_when (exceeds ext ty (integer_part x)) ($INTEGER_OVERFLOW))))
