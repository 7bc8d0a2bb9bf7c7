;; What x86-64 instructions compute.

;; A result in the register that held `old`.
(def (written old result)
  (if (ule 32 (width result))
      (zext 64 result)
      (concat (slice (width result) (- 64 (width result)) old) result)))

;; Only a target with all of these gets vectors of 256 bits.
(def (supports feature)
  (or (match feature (Ssse3 Sse41 Sse42 Avx Avx2 (split (is_set Double))) (_ false)) (is_set feature)))
(def (has_registers_for ty) true)
(def (is_root v)
  (and (not (is_set Unwidened))
       (= (is_set Double) (is_double v.ty))
       (match v.node ((Unary op) (implies (= op HighHalf) (is_set Avx2))) (_ true))))

;; A load of two bytes keeps the rest of a float register.
(def (loaded_float x) (if (or (ult (width x) 32) (ult 128 (width x))) (extend None 256 x) (zext 128 x)))

;;;; Operands ;;;;

;; `loaded` is how many bits the operand has in memory, or 0.
(def (operand_of value loaded is_immediate)
  (record (value value) (loaded loaded) (is_immediate is_immediate)))
(model Operand (operand_of (fresh 256) (fresh 64) (fresh 1)))
(def (in_memory op) (!= op.loaded 0))
(def (is_register op) (and (not (in_memory op)) (not op.is_immediate)))
(def (has_size size op) (or (not (in_memory op)) (= op.loaded (width size))))
(def (is_reg_or_mem size op) (and (has_size size op) (not op.is_immediate)))
(def (read size op) (low size op.value))

;; Its value, in the low bits.
(model Mode (fresh 64))

;;;; Flags ;;;;

(model Flags (flags_of (fresh 1) (fresh 1) (fresh 1) (fresh 1) (fresh 1)))
(def (flags_of carry overflow zero sign parity)
  (record (carry carry) (overflow overflow) (zero zero) (sign sign) (parity parity)))
(def (result_flags carry overflow result)
  (flags_of carry overflow (= result 0) (top result) (fresh 1)))

(def (meets cond f)
  (match cond
    (O f.overflow) (B f.carry) (E f.zero) (Be (or f.carry f.zero)) (S f.sign) (P f.parity)
    (L (!= f.sign f.overflow)) (Le (or f.zero (!= f.sign f.overflow)))
    (OrderedE (and f.zero (not f.parity)))
    (_ (not (meets (opposite_of cond) f)))))

(def (opposite_of cond)
  (match cond
    (O No) (No O) (B Ae) (Ae B) (E Ne) (Ne E) (Be A) (A Be) (S Ns) (Ns S) (P Np) (Np P)
    (L Ge) (Ge L) (Le G) (G Le) (OrderedE UnorderedNe) (UnorderedNe OrderedE)))
(def (is_simple cond) (match cond (OrderedE UnorderedNe false) (_ true)))

;; A whole test has its own comparison, which sets `flags`. Any other needs them to be set already.
(model Test (record (holds (fresh 1)) (cond (any Cond)) (flags (any Flags)) (is_whole (fresh 1))))
(def (test_of cond flags)
  (record (holds (meets cond flags)) (cond cond) (flags flags) (is_whole true)))
(def (inverse t)
  (record (holds (not t.holds)) (cond (opposite_of t.cond)) (flags t.flags) (is_whole t.is_whole)))
;; True of every whole test, since `test_of` and `inverse` make them all.
(def (is_coherent t) (= t.holds (meets t.cond t.flags)))
(def (is_readable t) (or (split t.is_whole) (and (is_simple t.cond) (= t.flags (flags)))))
(def (answer_bits) 8)

(def (flagged_of result cond flags) (record (result result) (test (test_of cond flags))))

(def (lies_within x mask) (and (is_int x.ty) (= mask (zext 64 (low x.ty mask)))))
(def (tests_mask t x mask) (tests t (!= (& x.reg mask) 0)))

;;;; Integers ;;;;

(def (takes_carry op) (match op (Adc Sbb true) (_ false)))

(def (alu_result op a b carry)
  (match op
    (Add Adc (+ (+ a b) (zext (width a) carry)))
    (Sub Sbb (- (- a b) (zext (width a) carry)))
    (And (& a b)) (Or (| a b)) (Xor (^ a b))))

(def (carry_in op) (and (takes_carry op) (let ((now (flags))) now.carry)))

(def (alu_flags_of op a b carry)
  (let ((result (alu_result op a b carry)))
    (match op
      (Add Adc (result_flags (if carry (ule result a) (ult result a))
                             (top (& (^ a result) (^ b result))) result))
      (Sub Sbb (result_flags (if carry (ule a b) (ult a b)) (top (& (^ a b) (^ a result))) result))
      (_ (result_flags false false result)))))

(def (scan_result op x)
  (match op
    (Lzcnt (zext 64 (zeros_above x)))
    (Tzcnt (zext 64 (zeros_below x)))
    (Popcnt (zext 64 (ones_in x)))
    (Bsr (if (= x 0) (fresh 64) (zext 64 (- (- (width x) 1) (zeros_above x)))))
    (Bsf (if (= x 0) (fresh 64) (zext 64 (zeros_below x))))
    (Blsr (zext 64 (& x (- x 1))))
    (Blsi (zext 64 (& x (- 0 x))))))

(def (low_nibbles x)
  (if (= (width x) 8)
      (zext 8 (low 4 x))
      (concat (low_nibbles (upper_half x)) (low_nibbles (lower_half x)))))

(def (has_scan op)
  (match op
    (Lzcnt (is_set Lzcnt)) (Popcnt (is_set Popcnt)) (Tzcnt Blsr Blsi (is_set Bmi1)) (Bsr Bsf true)))

(def (shift_result op x count)
  (let ((count (& (low (width x) count) (if (= (width x) 64) 63 31))))
    (match op
      (Shl (shl x count)) (Shr (lshr x count)) (Sar (ashr x count))
      (Rol (rotate_right x (- 0 count))) (Ror (rotate_right x count)))))

(def (reading_if is_signed) (if is_signed Sign Zero))

(def (product_flagged ext a b)
  (let ((overflow (exceeds ext (width a) (true_product ext a b))))
    (flagged_of (zext 64 (* a b)) O (flags_of overflow overflow (fresh 1) (fresh 1) (fresh 1)))))

;;;; Floats ;;;;

(def (is_bitwise op) (match op (And AndNot Or Xor true) (_ false)))
(def (is_rounding op) (match op (Nearest Floor Ceil Trunc true) (_ false)))

(def (sse_result op a b)
  (match op
    (Add (fp_add (width a) a b))
    (Sub (float_sub a b))
    (Mul (fp_mul (width a) a b))
    (Div (fp_div (width a) a b))
    (Min (if (float_less a b) a b))
    (Max (if (float_less b a) a b))
    (And (& a b)) (AndNot (& (not a) b)) (Or (| a b)) (Xor (^ a b))
    (Sqrt (fp_sqrt (width b) b))
    (Convert (fp_convert (- 96 (width b)) b))
    (Nearest (fp_nearest (width b) b))
    (Floor (fp_floor (width b) b))
    (Ceil (fp_ceil (width b) b))
    (Trunc (fp_trunc (width b) b))))

(def (ucomis_flags a b)
  (let ((neither (unordered a b)))
    (flags_of (or neither (float_less a b)) false (or neither (float_equal a b)) false neither)))
